import { describe } from "node:test";

import { PROGRAMS, SELF, testAs, until } from "./install.mjs";
import { OtherMachine } from "./sshd.mjs";

export const ROOT = SELF.uid === 0 ? SELF : null;

/** It is gone when the test ends, and by then the daemon's stop must have ended all that ran there. */
export async function otherMachine(install, account = "worker") {
  const machine = await OtherMachine.start(PROGRAMS, account);
  install.cleanUps.push(() =>
    until("nothing runs there", () => machine.hosted().length === 0).finally(() => machine.close()),
  );
  return machine;
}

/** Declares tests as `body(install, setting)`, where `setting` starts an environment file. */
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
}
