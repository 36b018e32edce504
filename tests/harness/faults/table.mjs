// Compares what a harness makes of each fault alone, and through Carrel.
import assert from "node:assert/strict";
import { before, describe, it } from "node:test";

import { cannotRun, SELF } from "../../e2e/support/install.mjs";
import { PARTIAL_TEXT } from "../../e2e/support/model.mjs";
import { sharedRig } from "../support/rig.mjs";
import { HARNESSES, rowsFor } from "./rows.mjs";
import { withCarrel, withoutCarrel } from "./sides.mjs";

// Each row has two harnesses running, of a few hundred megabytes each.
const ROWS_AT_ONCE = 6;

function assertRow(harness, row, alone, carrel) {
  const { status, reason, text } = carrel.outcome;
  const check = (holds, rule) =>
    assert.ok(
      holds,
      `${rule}\n${JSON.stringify({ harness, row: row.name, alone, carrel }, null, 2)}`,
    );
  for (const side of [alone, carrel]) {
    check(side.metEveryFault, "the turn must get as far as its faults");
  }
  check(
    carrel.refused.length <= alone.refused.length,
    "the vendor must refuse no request for Carrel's sake",
  );
  if (row.isControl) check(alone.finished, "the harness must work alone");
  if (alone.finished) check(status === "completed", "what finishes alone must be completed");
  if (row.ending)
    check([status, reason].join() === row.ending.join(), `it must end as ${row.ending}`);
  check((carrel.exitStatus === 0) === (status === "completed"), "only a completed turn exits 0");
  if (status === "completed") {
    check(
      carrel.finished,
      "a completed turn must have done the work, and have had the last answer",
    );
    // An answer that reached the output limit has not failed, so its words may begin the message.
    const rest = row.mayContinue ? text.replace(PARTIAL_TEXT, "").trimStart() : text;
    check(rest === carrel.finalText, "the text must be the model's final message");
  }
}

function describeHarness(harness, rows) {
  describe(harness, () => {
    if (process.arch !== "x64") {
      it("runs", (t) => cannotRun(t, "the harnesses' Node is pinned for x86-64 only"));
      return;
    }
    const { rig } = sharedRig(harness, SELF);

    describe("alone and through Carrel", { concurrency: ROWS_AT_ONCE }, () => {
      let bundle;
      before(async () => {
        const { digest } = (await rig.install.json("harness", "ls")).find(
          ({ name }) => name === harness,
        );
        bundle = `${rig.install.home}/sandboxes/bundles/${digest.replace("sha256:", "")}`;
      });

      for (const row of rows) {
        it(row.name, async (t) => {
          const [alone, carrel] = await Promise.all([
            withoutCarrel(rig.install, harness, bundle, row),
            withCarrel(rig.install, harness, row),
          ]);
          const { status, reason } = carrel.outcome;
          t.diagnostic(
            `${harness}: ${row.name}: alone ${alone.finished ? "finished" : `unfinished (${alone.ending})`}` +
              ` after ${alone.requests} requests; with Carrel ${status}${reason ? ` (${reason})` : ""} after ${carrel.requests}`,
          );
          assertRow(harness, row, alone, carrel);
        });
      }
    });
  });
}

/** `isChosen(row, harness)` picks some of the rows. */
export function describeFaults(isChosen = () => true) {
  const longestFirst = (a, b) => (b.minutes ?? 0) - (a.minutes ?? 0);
  describe("with a model that fails", { concurrency: true }, () => {
    for (const harness of HARNESSES) {
      const rows = rowsFor(harness).filter((row) => isChosen(row, harness));
      if (rows.length > 0) describeHarness(harness, rows.sort(longestFirst));
    }
  });
}
