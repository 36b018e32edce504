// Hard links in a review mount.
import assert from "node:assert/strict";

import { onHost } from "./support/images.mjs";
import { asEachUser, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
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
    assert.match(stderr, /their hard links: 'b'\n/);
    assert.equal(await onHost(install, "tail -qn1 repo/a repo/b"), "mine\n9\n");
  });

  for (const [name, script] of [
    ["an append", "echo more >>a"],
    ["a rewrite of a name in a folder", "cd d/e; echo new >c"],
    ["a write through a symbolic link", "echo more >>to_a"],
    ["a write through a descriptor's path", "exec 3<a; echo more >>/dev/fd/3"],
    ["a truncation", `perl -e 'truncate "a", 2 or die'`],
    ["a change of mode", "chmod 700 d/b"],
    ["a change of mode through a reader", `perl -e 'open F, "<a"; chmod 0700, *F or die'`],
    [
      "a change of time through a reader, and a write",
      `perl -e 'open F, "<a"; utime 1, 1, *F or die'; echo more >>d/b`,
    ],
    ["a change of time, and a write", "touch -h d/b; echo more >>a"],
    ["a rename, and a write", "mv a z; echo more >>d/b"],
    ["a rename of their folder, and a write", "mv d m; echo more >>a; echo too >>m/y"],
    ["a further link, and a write", "ln a z; echo more >>z"],
    ["a removal, and a write", "rm d/b; echo more >>a"],
    ["a replacement of one name", "sed -i s/1/one/ a; echo more >>d/b"],
    ["writes to several files", "echo more | tee -a a x >>d/b"],
    ["a write to a large file", "echo more >>big"],
  ]) {
    test(`of the host's act as in a copy after ${name}`, async (install) => {
      const large = script.includes("big") ? "truncate -s 40M big; ln big d/big" : "";
      await makeFolder(
        install,
        `mkdir -p d/e; seq 9 | tee a >x; ln a d/b; ln a d/e/c; ln x d/y; ln -s a to_a; ${large}`,
      );
      await makeCopy(install, ":");
      const before = tree(install);
      const state = `(${script}); find . -type f -printf '%m ' -exec cksum {} ';' | sort; ${LINKS}`;
      assert.equal(await inSandbox(install, state), await onHost(install, `cd copy; ${state}`));
      assert.deepEqual(tree(install), before);
      await carrel(install, "apply", "c");
      assert.deepEqual(tree(install), tree(install, "copy"));
      if (!script.startsWith("sed"))
        assert.equal(await linksOnHost(install), await linksOnHost(install, "copy"));
    });
  }

  test("stay linked after a discard, a host's edit and a host's new link", async (install) => {
    await makeFolder(install, "echo 1 | tee a >x; ln a b; mkdir d");
    await inSandbox(install, "echo dropped >>a");
    await carrel(install, "discard", "c");
    assert.equal(await inSandbox(install, "echo 2 >>b; cat a"), "1\n2\n");
    await carrel(install, "apply", "c");
    await onHost(install, "cd repo; echo 3 >>a; ln x d/y");
    assert.equal(
      await inSandbox(install, "echo 4 | tee -a a >>x; cat b d/y"),
      "1\n2\n3\n4\n1\n4\n",
    );
  });

  test("of the host's stay linked for root, and for a model's file tools", async (install) => {
    await makeFolder(install, "echo 1 | tee a >x; ln a b; ln x y");
    assert.equal(await inSandbox(install, "sudo sh -c 'echo 2 >>a'; cat b"), "1\n2\n");
    const mcp = await connect(install, ["-c", "c"]);
    await mcp.call("write_file", { path: "x", content: "3\n" });
    assert.equal(await inSandbox(install, "cat y"), "3\n");
  });

  test("count from the next command once the host has made its first", async (install) => {
    await makeFolder(install, "echo 1 >a; mkdir d");
    await inSandbox(install, "cat a");
    await onHost(install, "cd repo; ln a d/b");
    assert.equal(await inSandbox(install, "echo 2 >>a; cat d/b"), "1\n2\n");
  });

  test("to the outside alone leave opens unwatched, so that no signal fails one", async (install) => {
    await makeFolder(install, "echo 1 >a; ln a ../outside");
    const script = `use Time::HiRes "ualarm"; $SIG{ALRM} = sub {}; ualarm(200, 200);
      for (1 .. 20000) { open(my $log, ">>", "log") or die "$!" } ualarm(0)`;
    // A slow walk of the source counts as having found links until it ends.
    await until("no open fails", async () => {
      return (await inSandbox(install, `perl -e '${script}' 2>&1; true`)) === "";
    });
  });

  test("of the host's lead no write outside, and apply names them", async (install) => {
    await makeFolder(install, "echo old | tee ../outside >alone; ln ../outside a");
    await inSandbox(install, "echo new | tee a >alone");
    assert.match((await carrel(install, "apply", "c")).stderr, /their hard links: 'a'\n/);
    assert.equal(await onHost(install, "cat outside repo/a"), "old\nnew\n");
  });

  test("give no further name to a sensitive or an ignored file", async (install) => {
    await makeFolder(install, "git init -q; echo local >.gitignore; echo 1 | tee .envrc >local");
    await inSandbox(install, "ln .envrc a; ln local b; echo 2 >.exrc; ln .exrc c");
    const { stderr } = await install.run(["apply", "c", "a", "b", "c", ".exrc"]);
    assert.match(stderr, /their hard links: 'a', 'b', 'c'\n/);
    assert.equal(await linksOnHost(install), "");
    assert.equal(await onHost(install, "cd repo; cat a b c .exrc"), "1\n1\n2\n2\n");
  });
});
