import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";
import { cannotRun, SELF, watch } from "../e2e/support/install.mjs";
import { violationsIn } from "./support/history.mjs";
import { NO_WEED } from "./support/servers.mjs";

const RUN = fileURLToPath(new URL("support/fault-run.mjs", import.meta.url));
const SEED = process.env.CARREL_TEST_SEED ?? "20260101";
const ROUNDS = Number(process.env.CARREL_TEST_ROUNDS ?? 1);

function test(name, args, check) {
  it(name, { timeout: 300_000 * ROUNDS }, async (t) => {
    if (NO_WEED || SELF.uid !== 0) return cannotRun(t, NO_WEED || "it needs root");
    const { status, stdout, stderr } = await watch(
      spawn("unshare", ["--net", process.execPath, RUN, SEED, ...args]),
    ).ended;
    assert.equal(status, 0, stderr);
    const { faults, histories } = JSON.parse(stdout);
    const calls = histories.flatMap((each) => each.calls);
    t.diagnostic(
      `${faults.length} faults, ${calls.length} commands, ${calls.filter(({ error }) => error).length} refused or cut`,
    );
    check(violationsIn(histories), calls);
  });
}

describe("a fault run", { concurrency: 2 }, () => {
  test("has no two owners, no command twice and no loss untold", [ROUNDS], (violations, calls) => {
    assert.deepEqual(violations, []);
    assert.ok(
      calls.some(({ notices }) => notices?.some(({ reason }) => reason === "sandbox_reset")),
    );
  });

  test("without the fence is found out", [1, "no-fence"], (violations) =>
    assert.ok(violations.includes("two owners ran at once"), `${violations}`),
  );

  test("without the epoch check is found out", [1, "no-epoch"], (violations) =>
    assert.ok(violations.includes("an earlier owner overwrote its row"), `${violations}`),
  );
});
