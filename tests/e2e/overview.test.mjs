import assert from "node:assert/strict";

import { agent, steps } from "./support/agent.mjs";
import { ORDINARY, testAs, watch } from "./support/install.mjs";
import { serve } from "./support/server.mjs";

const DAY_MS = 86_400_000;

async function runTurn(install, ...flags) {
  const file = install.write("agent.toml", agent(install));
  const { status, stderr } = await install.run([
    "run",
    "-e",
    file,
    ...flags,
    steps(["say", "Done."]),
  ]);
  assert.equal(status, 0, stderr);
}

/** Stops the daemon, and runs the statements on its database. Gives the last one's first value. */
async function sql(install, ...statements) {
  await install.run(["stop"]);
  const program = `import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for each in sys.argv[2:]: row = database.execute(each).fetchone()
print(row and row[0])`;
  const argv = ["python3", "-c", program, `${install.home}/carrel.db`, ...statements];
  const { status, stdout, stderr } = await watch(install.spawn(argv)).ended;
  assert.equal(status, 0, stderr);
  return stdout.trim();
}

async function countAfterRestart(install) {
  await install.run(["stop"]);
  return (await (await serve(install)).admin.ok("GET", "/v1/overview")).turns;
}

testAs(
  ORDINARY,
  "the overview counts a turn for a day, with or without its conversation",
  async (install) => {
    await runTurn(install, "-c", "c");
    await install.json("rm", "c");
    await runTurn(install);
    assert.equal(await countAfterRestart(install), 2);

    await sql(install, `UPDATE turn_outcomes SET time_ms = time_ms - ${DAY_MS}`);
    assert.equal(await countAfterRestart(install), 0);
    await runTurn(install);
    assert.equal(await sql(install, "SELECT count(*) FROM turn_outcomes"), "1");
  },
);

testAs(
  ORDINARY,
  "an upgrade from version 12 keeps the count of turns, and the tokens",
  async (install) => {
    const { id } = await install.json("token", "create");
    await runTurn(install, "-c", "c");
    await sql(
      install,
      "DROP TABLE turn_outcomes",
      "ALTER TABLE tokens DROP COLUMN label",
      "PRAGMA user_version = 12",
    );
    assert.deepEqual(
      (await install.json("token", "ls")).map((each) => [each.id, each.label]),
      [[id, null]],
    );
    assert.equal(await countAfterRestart(install), 1);
  },
);
