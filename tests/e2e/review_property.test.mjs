// Random changes in a review mount and in a plain copy, and kills.
import assert from "node:assert/strict";
import fs from "node:fs";

import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, until } from "./support/install.mjs";
import { daemonPid, descendants, isRunning, procFile } from "./support/processes.mjs";
import { generator, killDaemon, randomChanges, SEED } from "./support/random_changes.mjs";
import { carrel, changes, inSandbox, makeCopy, makeFolder, tree } from "./support/review.mjs";

/** Waits without yielding, since the steps of an apply last only milliseconds. */
function spinUntil(what, condition) {
  const deadline = Date.now() + 30_000;
  while (!condition()) assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
}

function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    assert.equal(error.code, "ESRCH");
  }
}

asOrdinaryUser("a review mount under random changes and kills", (test) => {
  test(`leaves the host alone until apply, and then equals a copy (seed ${SEED})`, async (install) => {
    const random = generator(SEED);
    await makeFolder(install, `mkdir -p {a,b}/{a,b}; seq 9 | tee {a,b}/{a/,b/,}{c,d} >c`);
    await makeCopy(install, ":");
    for (let round = 0; round < 4; round++) {
      const before = tree(install);
      for (let batch = 0; batch < 3; batch++) {
        const script = randomChanges(random, 20);
        const wanted = await onHost(install, `cd copy; ${script}`);
        assert.equal(await inSandbox(install, script), wanted, script);
        await random.pick([
          () => killDaemon(install),
          () => carrel(install, "sleep", "c"),
          () => carrel(install, "diff", "c"),
        ])();
        assert.deepEqual(tree(install), before);
      }
      await carrel(install, "apply", "c");
      assert.deepEqual(tree(install), tree(install, "copy"));
      assert.deepEqual(await changes(install), []);
    }
  });

  for (const [victims, moment] of [
    ["the writer", "staging"],
    ["the writer", "moving"],
    ["the daemon", "moving"],
    ["both", "moving"],
  ]) {
    test(`an apply is all or nothing after a kill of ${victims} while ${moment}`, async (install) => {
      await makeFolder(install, "mkdir gone kept; echo old | tee {gone,kept}/{100..250} >swapped");
      const script = `rm -r gone swapped; mkdir new swapped
        echo new | tee {kept,new}/{100..250} >swapped/inner`;
      await makeCopy(install, script);
      await inSandbox(install, script);
      await carrel(install, "sleep", "c");
      const [nothing, all] = [tree(install), tree(install, "copy")];
      const daemon = await daemonPid(install);
      const has = (path) => fs.existsSync(install.path(`repo/${path}`));
      const isStaging = () =>
        fs.readdirSync(install.path("repo")).some((name) => name.startsWith(".carrel-apply-"));

      const applying = install.run(["apply", "c"]);
      spinUntil("the apply begins", () => isStaging() || has("new"));
      const writers = descendants(daemon).filter(
        (pid) => procFile(pid, "comm") === "carrel-content\n",
      );
      if (moment === "moving") spinUntil("files move", () => !has("kept/200") || has("new"));
      if (victims !== "the daemon") writers.forEach(kill);
      if (victims !== "the writer") kill(daemon);
      await applying;
      await until("the writer has gone", () => !writers.some(isRunning));
      // If neither is left, the next daemon puts things right, before it is asked to.
      if (victims === "both") {
        await carrel(install, "ls");
        await until("the apply is concluded", () => !isStaging());
      }

      const isApplied = has("new");
      assert.deepEqual(tree(install), isApplied ? all : nothing);
      assert.equal((await changes(install)).length === 0, isApplied);
      await carrel(install, "apply", "c");
      assert.deepEqual(tree(install), all);
    });
  }
});
