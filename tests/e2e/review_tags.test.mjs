// The tags and notes that a sandbox makes in a review mount.
import assert from "node:assert/strict";

import { asOrdinaryUser, assertRefused } from "./support/install.mjs";
import { carrel, inRepo, inSandbox, makeRepository } from "./support/review.mjs";

const COMMIT = "echo more >>a; git commit -qam more";
const TAGS = "git for-each-ref refs/tags --format='%(refname) %(objectname) %(*objectname)'";

asOrdinaryUser("a review mount's tags", (test) => {
  for (const [name, script] of [
    ["a release's tag", `${COMMIT}; git tag -am 'Version 2' v2`],
    ["a plain tag on the host's commit", "git tag v2"],
    ["tags in the middle of the history", `${COMMIT}; git tag v2; git tag -am 2 a/b; ${COMMIT}`],
    ["packed tags", `${COMMIT}; git tag -am 2 v2; git tag v3; git gc -q`],
    ["a loose tag whose object is packed", `${COMMIT}; git tag -am 2 v2; git repack -qad`],
    ["a tag of a tag", "git tag -am 2 v2; git tag -am 3 v3 v2 2>/dev/null; git tag -d v2"],
    ["a tag of a file", "git tag -am key key $(echo key | git hash-object -w --stdin)"],
  ]) {
    test(`--branch copies ${name}, and rm waits for that`, async (install) => {
      await makeRepository(install);
      await inRepo(install, "git tag -am 1 v1");
      await inSandbox(install, script);
      const wanted = await inSandbox(install, TAGS);
      assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes");
      const { stderr } = await carrel(install, "apply", "c", "--branch", "w");
      assert.match(stderr, /tags were copied/);
      assert.doesNotMatch(stderr, /'v1'/);
      await carrel(install, "rm", "c");
      assert.equal(await inRepo(install, `git fsck --no-dangling; ${TAGS}`), wanted);
    });
  }

  test("no tag changes what a name means on the host", async (install) => {
    await makeRepository(install);
    await inRepo(install, "git tag v1; git update-ref refs/remotes/origin/main HEAD");
    const head = await inRepo(install, "git rev-parse HEAD");
    const names = ["v1", "main", "origin/main", "heads/main", head.slice(0, 8)];
    await inSandbox(
      install,
      `${COMMIT}; for name in ${names.join(" ")} w; do git tag -f $name; done 2>/dev/null`,
    );
    const { stderr } = await carrel(install, "apply", "c", "--branch", "w");
    assert.match(stderr, /the name 'v1' is taken, so the sandbox's tag is 'w-v1'/);
    const tip = await inRepo(install, "git rev-parse refs/heads/w");
    for (const name of names)
      assert.equal(await inRepo(install, `git rev-parse ${name} w-${name}`), head + tip);
    assert.equal(await inRepo(install, "git tag -l w w-w"), "w-w\n");
    await carrel(install, "rm", "c");
  });

  for (const [kind, before] of [
    ["packed", "git pack-refs --all"],
    ["loose", ":"],
  ]) {
    test(`a ${kind} tag that the host has deleted does not come back`, async (install) => {
      await makeRepository(install);
      await inRepo(install, `git tag plain; git tag -am 1 annotated; ${before}`);
      await inSandbox(install, `${COMMIT}; git tag own; git gc -q`);
      await inRepo(install, "git tag -d plain annotated");
      await carrel(install, "apply", "c", "--branch", "w");
      assert.equal(await inRepo(install, "git tag"), "own\n");
      await carrel(install, "rm", "c");
    });
  }

  test("a release's commit and tag hold rm back after its files are applied", async (install) => {
    await makeRepository(install);
    await inSandbox(install, `${COMMIT}; git tag -am 2 v2`);
    await carrel(install, "apply", "c");
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /commits.*tags.*'v2'/);
    await carrel(install, "apply", "c", "--branch", "w");
    await carrel(install, "rm", "c");
    assert.equal(await inRepo(install, "git log -1 --format=%s v2"), "more\n");
  });

  test("notes arrive as a branch that git can merge", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "git notes add -m checked");
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes");
    await carrel(install, "apply", "c", "--branch", "w");
    assert.equal(
      await inRepo(install, "git notes merge -q w-notes-commits; git notes show"),
      "checked\n",
    );
  });
});
