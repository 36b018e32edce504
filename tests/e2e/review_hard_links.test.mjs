// Hard links in a review mount.
import assert from "node:assert/strict";

import { onHost } from "./support/images.mjs";
import { asEachUser } from "./support/install.mjs";
import { carrel, changes, inSandbox, makeCopy, makeFolder, tree } from "./support/review.mjs";

// Prints the names of each file that has several.
const LINKS = `find . -type f -links +1 -printf '%i %P\\n' | sort -k2 |
  awk '{ names[$1] = names[$1] " " $2 } END { for (i in names) print substr(names[i], 2) }' | sort`;
const linksOnHost = (install, folder = "repo") => onHost(install, `cd ${folder}; ${LINKS}`);

asEachUser("hard links in a review mount", (test) => {
  test("are applied as links, and stay linked on both sides", async (install) => {
    await makeFolder(install, "mkdir d; seq 9 | tee d/old edited >same");
    await makeCopy(install, ":");
    for (const script of [
      "mkdir e; echo new >e/a; ln e/a b; ln d/old c; ln edited d/e; echo more >>edited",
      "echo again | tee -a b c >>d/e",
      "mv c moved; ln b e/third",
      "rm -r d; mkdir d; ln moved d/back; ln same d/same",
      "rm b; chmod 700 e/a; echo last >>same",
    ]) {
      await onHost(install, `cd copy; ${script}`);
      await inSandbox(install, script);
      const wanted = await linksOnHost(install, "copy");
      assert.notEqual(wanted, "");
      assert.doesNotMatch((await carrel(install, "apply", "c")).stderr, /separate/, script);
      assert.deepEqual(tree(install), tree(install, "copy"), script);
      assert.equal(await linksOnHost(install), wanted, script);
      assert.equal(await inSandbox(install, LINKS), wanted, script);
      assert.deepEqual(await changes(install), [], script);
    }
  });

  test("are named by diff, and can be applied one at a time from a fork", async (install) => {
    await makeFolder(install, ":");
    await inSandbox(install, "echo one >a; ln a b");
    assert.match((await install.run(["diff", "c"])).stderr, /hard links: 'a', 'b'\n/);
    await carrel(install, "fork", "c", "d");
    await carrel(install, "apply", "d", "a");
    await carrel(install, "apply", "d", "b");
    assert.equal(await linksOnHost(install), "a b\n");
  });

  test("show the host's later edits once they are applied", async (install) => {
    await makeFolder(install, ":");
    await inSandbox(install, "mkdir d; echo one >d/a; ln d/a b");
    await carrel(install, "apply", "c");
    await onHost(install, "cd repo; echo two >>b; echo new >d/new");
    assert.deepEqual(await changes(install), []);
    assert.equal(await inSandbox(install, "cat d/a b d/new"), "one\ntwo\none\ntwo\nnew\n");
  });

  test("never carry the host's own edit of one name into a new one", async (install) => {
    await makeFolder(install, "seq 9 >a");
    await inSandbox(install, "ln a b");
    await onHost(install, "echo mine >>repo/a");
    const { stderr } = await install.run(["apply", "c"]);
    assert.match(stderr, /separate files: 'b'\n/);
    assert.equal(await onHost(install, "tail -qn1 repo/a repo/b"), "mine\n9\n");
  });

  test("of the host's lead no write outside, and apply names them", async (install) => {
    await makeFolder(install, "echo old | tee ../outside >alone; ln ../outside a");
    await inSandbox(install, "echo new | tee a >alone");
    assert.match((await carrel(install, "apply", "c")).stderr, /separate files: 'a'\n/);
    assert.equal(await onHost(install, "cat outside repo/a"), "old\nnew\n");
  });

  test("give no further name to a sensitive or an ignored file", async (install) => {
    await makeFolder(install, "git init -q; echo local >.gitignore; echo 1 | tee .envrc >local");
    await inSandbox(install, "ln .envrc a; ln local b; echo 2 >.exrc; ln .exrc c");
    const { stderr } = await install.run(["apply", "c", "a", "b", "c", ".exrc"]);
    assert.match(stderr, /separate files: 'a', 'b', 'c'\n/);
    assert.equal(await linksOnHost(install), "");
    assert.equal(await onHost(install, "cd repo; cat a b c .exrc"), "1\n1\n2\n2\n");
  });
});
