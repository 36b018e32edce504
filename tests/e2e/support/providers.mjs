import { describe } from "node:test";

import { PROGRAMS, SELF, testAs, until } from "./install.mjs";
import { OtherMachine } from "./sshd.mjs";
import { VENDORS } from "./vendors.mjs";

export const ROOT = SELF.uid === 0 ? SELF : null;

/** It is gone when the test ends, and by then the daemon's stop must have ended all that ran there. */
export async function otherMachine(install, account = "worker") {
  const machine = await OtherMachine.start(PROGRAMS, account);
  install.cleanUps.push(() =>
    until("nothing runs there", () => machine.hosted().length === 0).finally(() => machine.close()),
  );
  return machine;
}

/**
 * Declares tests as `body(install, setting)`, where `setting` starts an environment file. `declare`
 * is also told whether each sandbox is a whole machine.
 */
export function onEachProvider(title, declare) {
  describe(`${title}, on local`, () =>
    declare((name, body) => testAs(ROOT, name, (install) => body(install, ""))));
  for (const account of ["root", "worker"]) {
    describe(`${title}, on ssh as ${account}`, () =>
      declare((name, body) =>
        testAs(ROOT, name, async (install) =>
          body(install, (await otherMachine(install, account)).setting()),
        ),
      ));
  }
  for (const [kind, start] of Object.entries(VENDORS)) {
    const test = (name, body) =>
      testAs(ROOT, name, async (install) => body(install, (await start(install)).setting()));
    describe(`${title}, on ${kind}`, () => declare(test, true));
  }
}
