// Random changes in a review mount and in a plain copy, and kills. CARREL_TEST_SEED picks others.
import assert from "node:assert/strict";
import fs from "node:fs";

import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, until } from "./support/install.mjs";
import { daemonPid, descendants, isRunning, procFile } from "./support/processes.mjs";
import { carrel, changes, inSandbox, makeCopy, makeFolder, tree } from "./support/review.mjs";

const SEED = Number(process.env.CARREL_TEST_SEED ?? 1);
const NAMES = ["a", "b", "c", "d", "'e f'", "$'g\\xff'", "$'h\\ni'"];

function generator(seed) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  return { below, pick: (list) => list[below(list.length)] };
}

// Sets $old to a path that exists, and $dir to a folder. Both sides choose alike while they agree.
const PRELUDE = `set +e; export LC_ALL=C; umask 022; shopt -s globstar nullglob
  choose() {
    local all=(**) folders=(.) each
    for each in "\${all[@]}"; do [[ -d $each && ! -L $each ]] && folders+=("$each"); done
    ((\${#all[@]})) || all=(a)
    old=\${all[$1 % \${#all[@]}]} dir=\${folders[$2 % \${#folders[@]}]}
  }`;
const LISTING = `find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort`;

/** A script that prints the status of each of its changes, and then the tree. */
function randomChanges({ below, pick }, count) {
  const fresh = () => `"$dir"/${pick(NAMES)}`;
  const kinds = [
    () => `echo ${below(1000)} >${fresh()}`,
    () => `printf '\\0${below(1000)}' >${fresh()}`,
    () => `mkdir ${fresh()}`,
    () => `new=${fresh()}; mkdir -p "$new"/a && seq ${below(9)} | tee "$new"/b >"$new"/a/c`,
    () => `echo ${below(1000)} >>"$old"`,
    () => `: >"$old"`,
    () => `touch "$old"`,
    () => `chmod ${pick(["755", "700", "750"])} "$old"`,
    () => `rm -r "$old"`,
    () => `rm -r "$old" && mkdir "$old" && echo again >"$old"/${pick(NAMES)}`,
    () => `rm -r "$old" && echo file >"$old"`,
    () => `mv -T "$old" ${fresh()}`,
    () => `mv -T "$old" ${fresh()}`,
    // A target of one name cannot lead out, wherever the link is moved.
    () => `ln -sfT ${pick(NAMES)} ${fresh()}`,
  ];
  const lines = Array.from(
    { length: count },
    () => `choose ${below(1000)} ${below(1000)}; { ${pick(kinds)()}; } 2>/dev/null; echo $?`,
  );
  return [PRELUDE, ...lines, LISTING].join("\n");
}

async function killDaemon(install) {
  const daemon = await daemonPid(install);
  const all = [daemon, ...descendants(daemon)];
  process.kill(daemon, "SIGKILL");
  await until("its processes have gone", () => !all.some(isRunning));
}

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
