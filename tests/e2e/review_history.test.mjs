// A review mount while the host goes on committing, merging and switching branches.
import assert from "node:assert/strict";

import { asOrdinaryUser, assertRefused } from "./support/install.mjs";
import { carrel, changes, inRepo, inSandbox, makeRepository } from "./support/review.mjs";

const edit = (number, text) => `sed -i 's/^${number}$/${text}/' a`;
const ASIDE = "git switch -qd; echo kept >a; git commit -qam aside";
const words = (install, script) => inRepo(install, `${script} | grep '[a-z]' | xargs`);

asOrdinaryUser("a review mount and the host's history", (test) => {
  for (const [name, first] of [
    ["has committed", "echo new >new; git add new; git commit -qm new"],
    ["has staged", "echo new >new; git add new"],
  ]) {
    test(`a sandbox that ${name} and cleans up undoes no commit of the host's`, async (install) => {
      await makeRepository(install);
      await inSandbox(install, first);
      await inRepo(install, `echo h >h; ${edit(5, "five")}; git add -A; git commit -qm host`);
      await inSandbox(install, `git reset -q --hard; git clean -fdq; ${edit(15, "fifteen")}`);
      assert.match((await carrel(install, "diff", "c")).stderr, /'a' undoes what the host/);
      assertRefused(await install.run(["apply", "c"]), 1, "conflict", /'a', 'h' would undo/);
      await carrel(install, "apply", "c", "--branch", "work");
      assert.equal(
        await words(install, "git merge -q --no-edit work >&2; cat a h"),
        "five fifteen h\n",
      );
    });
  }

  for (const [where, hosts, own] of [
    ["next to", edit(5, "five"), edit(6, "six")],
    ["in the place of", "echo a fix >>a", "echo other work >>a"],
    ["in a file that was deleted by", "git rm -q a", edit(6, "six")],
  ]) {
    test(`an edit ${where} a commit of the host's does not hide its undoing`, async (install) => {
      await makeRepository(install);
      await inSandbox(install, "echo u >u; git add u; git commit -qm u");
      await inRepo(install, `${hosts}; git commit -qam host`);
      await inSandbox(install, `git reset -q --hard; ${own}`);
      assertRefused(await install.run(["apply", "c"]), 1, "conflict", /'a' would undo/);
    });
  }

  test("a change to a line that the host has committed since is applied", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo u >u; git add u");
    await inRepo(install, "echo a line of the host >>a; git commit -qam host");
    await inSandbox(install, "sed -i s/host/agent/ a");
    await carrel(install, "apply", "c");
    assert.equal(await words(install, "cat a"), "a line of the agent\n");
  });

  test("a file that the sandbox's git tracks is not ignored", async (install) => {
    await makeRepository(install);
    await inSandbox(
      install,
      "mkdir node_modules; touch {,node_modules/}{kept,left}.log; git add -f {,*/}kept.log",
    );
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /changes/);
    await carrel(install, "apply", "c");
    assert.equal(await inRepo(install, "echo {,*/}*.log"), "kept.log node_modules/kept.log\n");
  });

  test("changes hold rm back again once their branch is deleted", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo new >new");
    await carrel(install, "apply", "c", "--branch", "w");
    await inRepo(install, "git branch -D w");
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /1 added/);
    await carrel(install, "apply", "c", "--branch", "w");
    await inRepo(install, "git branch -m w renamed");
    await carrel(install, "rm", "c");
  });

  test("what is said of a branch is true of it", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo 1 | tee -a a >>lib/l; git commit -qam own");
    await inRepo(install, "echo h >h; git add h; git commit -qm host");
    await inSandbox(install, "git clean -fdq");
    await carrel(install, "discard", "c", "a");
    const { stdout, stderr } = await carrel(install, "apply", "c", "--branch", "w");
    assert.equal(await inRepo(install, "git diff --name-only main...w"), "lib/l\n");
    assert.match(stdout, /: 1 modified\n +modified lib\/l\n$/);
    assert.doesNotMatch(stderr, /uncommitted on the host/);
  });

  test("fetched tags are no work, and discard says when it drops commits", async (install) => {
    await makeRepository(install);
    await inSandbox(
      install,
      `git clone -q . ~/far; (cd ~/far; ${ASIDE}; git tag -am 1 v1); git fetch -q --tags ~/far`,
    );
    assert.doesNotMatch((await carrel(install, "diff", "c")).stderr, /commits|tags/);
    assertRefused(await install.run(["apply", "c", "--branch", "w"]), 1, "conflict");
    await inSandbox(install, "git commit -q --allow-empty -m own");
    assert.match((await carrel(install, "discard", "c")).stderr, /commits were discarded too/);
  });

  test("an edit on top of the host's later commit is applied", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo u >u; git add u");
    await inRepo(install, `${edit(5, "five")}; git commit -qam host`);
    await inSandbox(install, `${edit("five", "cinq")}; ${edit(15, "fifteen")}`);
    await carrel(install, "apply", "c");
    assert.equal(await words(install, "cat a"), "cinq fifteen\n");
  });

  for (const [name, before, after] of [
    [
      "another branch",
      `git switch -qc feat; ${edit(20, "mine")}; git commit -qam feat`,
      "git switch -q main",
    ],
    ["the working tree", edit(20, "mine"), ":"],
  ]) {
    test(`a branch leaves out the host's edits from ${name}`, async (install) => {
      await makeRepository(install);
      await inRepo(install, before);
      await inSandbox(install, edit(5, "five"));
      await inRepo(install, after);
      await carrel(install, "apply", "c", "--branch", "work");
      assert.equal(await words(install, "git show work:a"), "five\n");
    });
  }

  for (const [work, keep] of [
    ["unstaged", ":"],
    ["staged", "git add -A"],
    ["committed", "git add -A; git commit -qm work"],
  ]) {
    for (const merge of ["git merge -q one", "git merge -q --squash one; git commit -qm squash"]) {
      test(`${work} work is applied again after ${merge}`, async (install) => {
        await makeRepository(install);
        await inSandbox(install, `echo one >src/x; echo u >u; ${keep}`);
        await carrel(install, "apply", "c", "--branch", "one");
        await inRepo(install, merge);
        await inSandbox(install, "echo two >src/x; rm u");
        assert.deepEqual(await changes(install), ["deleted u", "modified src/x"]);
        await carrel(install, "apply", "c");
        assert.equal(await inRepo(install, "cat src/x; git status -s"), "two\n M src/x\n D u\n");
      });
    }

    test(`a second branch of ${work} work follows the first`, async (install) => {
      await makeRepository(install);
      await inSandbox(install, `echo one >src/x; echo u >u; ${keep}; echo more >>u`);
      await carrel(install, "apply", "c", "--branch", "one");
      await inRepo(install, "git merge -q one");
      await inSandbox(install, `echo two >src/x; ${keep}; echo most >>u`);
      await carrel(install, "apply", "c", "--branch", "two");
      assert.equal(
        await words(install, "git merge -q --no-edit two >&2; cat src/x u"),
        "two u more most\n",
      );
    });
  }

  for (const merge of [
    "git merge -q --no-edit one",
    "git merge -q --squash one; git commit -qm squash",
  ]) {
    async function merged(install) {
      await makeRepository(install);
      await inSandbox(install, `${edit(5, "five")}; echo x >x; git add -A; git commit -qm work`);
      await inRepo(install, `${edit(20, "mine")}; git commit -qam mine`);
      await carrel(install, "apply", "c", "--branch", "one");
      await inRepo(install, merge);
      assert.deepEqual(await changes(install), []);
    }

    test(`the sandbox's revert reaches the host after ${merge}`, async (install) => {
      await merged(install);
      await inSandbox(install, "git revert --no-edit HEAD");
      assert.deepEqual(await changes(install), ["deleted x", "modified a"]);
      for (const [branch, left] of [
        ["two", "mine\n"],
        ["three", "ten mine\n"],
      ]) {
        await carrel(install, "apply", "c", "--branch", branch);
        assert.equal(
          await words(install, `git merge -q --no-edit ${branch} >&2; test ! -e x; cat a`),
          left,
        );
        assert.deepEqual(await changes(install), []);
        await inSandbox(install, `${edit(10, "ten")}; git commit --allow-empty -qam ten`);
      }
    });

    test(`the host's revert stays after ${merge}`, async (install) => {
      await merged(install);
      await inRepo(install, `git rm -q x; ${edit("five", 5)}; git commit -qam revert`);
      await inSandbox(install, "echo more >>src/x");
      assert.deepEqual(await changes(install), ["modified src/x"]);
    });
  }

  test("a merged file whose line ends git has converted is no change", async (install) => {
    await makeRepository(install, "echo '*.txt text eol=crlf' >.gitattributes");
    await inSandbox(install, "echo p >x.txt");
    await carrel(install, "apply", "c", "--branch", "one");
    await inRepo(install, "git merge -q one");
    assert.deepEqual(await changes(install), []);
  });

  test("a branch names the host's uncommitted files that the sandbox committed", async (install) => {
    await makeRepository(install);
    await inRepo(install, "echo mine >private");
    await inSandbox(install, "echo more >>a; git add -A; git commit -qm all");
    assert.match(
      (await carrel(install, "apply", "c", "--branch", "w")).stderr,
      /uncommitted on the host: 'private'\n/,
    );
  });

  test("a branch follows the host's commit of what was applied", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo u >u; git add -A");
    await carrel(install, "apply", "c");
    await inRepo(install, "git add -A; git commit -qm applied");
    await inSandbox(install, "echo more >>u");
    await carrel(install, "apply", "c", "--branch", "work");
    assert.equal(await words(install, "git merge -q --ff-only work; cat u"), "u more\n");
  });

  test("other branches and the stash come along, so that nothing holds rm back", async (install) => {
    await makeRepository(install);
    await inSandbox(
      install,
      `git switch -qc feat/x; echo f >f; git add f; git commit -qm f; git switch -q main
      echo stashed >a; git stash -q`,
    );
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /--branch NAME c/);
    assert.match((await carrel(install, "apply", "c", "--branch", "w")).stderr, /'w-feat\/x'/);
    await carrel(install, "rm", "c");
    assert.equal(
      await words(install, "git stash apply -q w-stash; git show w-feat/x:f | cat - a"),
      "f stashed\n",
    );
  });

  for (const [what, script, branch] of [
    [
      "a detached worktree's commit",
      "git worktree add -qd ~/aside; cd ~/aside; echo kept >a; git commit -qam aside",
      "w-worktree-aside",
    ],
    ["an older stash", "for each in kept later; do echo $each >a; git stash -q; done", "w-stash-1"],
    ["a packed stash", "echo kept >a; git stash -q; git gc -q", "w-stash"],
    [
      "a stash beside a branch of that name",
      "git branch stash; echo kept >a; git stash -q",
      "w-stash_",
    ],
    ["a commit with only a tag", `${ASIDE}; git tag v1; git switch -q main`, "v1"],
    ["one with an annotated tag", `${ASIDE}; git tag -am 1 v/1; git switch -q main`, "v/1"],
    ["one with a packed tag", `${ASIDE}; git tag -am 1 v1; git switch -q main; git gc -q`, "v1"],
    [
      "a rebase's autostash",
      `git switch -qc f; echo f >lib/l; git commit -qam f; git switch -q main; echo m >lib/l
      git commit -qam m; echo kept >a; ! git rebase --autostash f`,
      "w-autostash",
    ],
  ]) {
    test(`${what} holds rm back until the host has it`, async (install) => {
      await makeRepository(install);
      await inSandbox(install, script);
      assertRefused(
        await install.run(["rm", "c"]),
        1,
        "unapplied_changes",
        /'c' has (commits|changes|work)/,
      );
      await carrel(install, "apply", "c", "--branch", "w");
      assert.equal(await inRepo(install, `git show ${branch}:a`), "kept\n");
      await carrel(install, "rm", "c");
    });
  }

  test("a branch gets no file of an inner worktree or clone, as with git add", async (install) => {
    await makeRepository(install);
    await inSandbox(
      install,
      `git worktree add -q trees/f -b f; git clone -q . clone; git init -q src
      echo more | tee -a trees/f/a src/new >>a`,
    );
    const { stderr } = await carrel(install, "apply", "c", "--branch", "w");
    assert.match(stderr, /not on the branch: 'clone', 'trees\/f'\n/);
    assert.equal(await inRepo(install, "git diff --name-only main w"), "a\nsrc/new\n");
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /changes/);
  });

  test("the commits of a nested repository hold rm back, and can be saved", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "git init -q sub; cd sub; echo 1 >f; git add f; git commit -qm inner");
    assert.match((await carrel(install, "apply", "c")).stderr, /'sub\/.git' is not copied/);
    const refusal = await install.run(["rm", "c"]);
    assertRefused(refusal, 1, "unapplied_changes");
    const remedy = /`carrel (.*) >FILE`/.exec(refusal.stderr)[1].split(" ");
    assert.match((await carrel(install, ...remedy)).stdout, /^# v2 git bundle/);
  });

  test("the host's git gc takes no ref from the sandbox, and brings none back", async (install) => {
    await makeRepository(install);
    await inRepo(
      install,
      "git branch packed; git pack-refs --all; git branch loose; git branch kept; git tag -am v v1",
    );
    await inSandbox(install, "git switch -qc feat; git branch -qd packed loose");
    await inRepo(install, "git commit -q --allow-empty -m later; git gc -q");
    assert.equal(
      await inSandbox(install, "git for-each-ref --format='%(refname:short) %(subject)'"),
      "feat first\nkept first\nmain later\nv1 v\n",
    );
  });

  for (const isShared of [false, true]) {
    test(`a file that was changed back follows the host${isShared ? ", in a fork" : ""}`, async (install) => {
      await makeRepository(install);
      await inSandbox(install, "echo x >>a; git checkout -q a");
      await carrel(install, "sleep", "c");
      if (isShared) await carrel(install, "fork", "c", "d");
      for (const text of ["five", "cinq"]) {
        await inRepo(install, `sed -i '5s/.*/${text}/' a`);
        assert.equal(await inSandbox(install, "sed -n 5p a"), `${text}\n`);
      }
      assert.deepEqual(await changes(install), []);
    });
  }

  test("a lock that the host's git has let go of does not stay in the sandbox", async (install) => {
    await makeRepository(install);
    for (let round = 0; round < 3; round++) {
      await inRepo(install, "touch .git/index.lock");
      await inSandbox(install, "test -e .git/index.lock || :");
      await inRepo(install, "rm .git/index.lock");
      await inSandbox(install, "test ! -e .git/index.lock");
    }
  });

  test("a deleted or moved file that the host only touches is no conflict", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "rm a; mv src moved");
    await inRepo(install, "touch a src/x src/deep/y");
    await carrel(install, "apply", "c");
    assert.equal(await inRepo(install, "ls"), "lib\nmoved\n");
  });
});
