// Uncommitted work in the worktrees that a sandbox adds where no diff shows them.
import assert from "node:assert/strict";

import { asEachUser, assertRefused } from "./support/install.mjs";
import { killDaemon } from "./support/random_changes.mjs";
import { carrel, inRepo, inSandbox, makeRepository } from "./support/review.mjs";

async function addWorktree(install, place) {
  await makeRepository(install);
  await inRepo(
    install,
    `printf 'out/\\n*.log\\n.trees/\\n' >.gitignore; ln -s a link; mkdir out; echo o >out/tracked
    git add -f .gitignore link out; git commit -qm more`,
  );
  await inSandbox(install, `git worktree add -q ${place} -b side`);
}

const warning = async (install, id = "c") => (await carrel(install, "diff", id)).stderr;

asEachUser("a review mount's further worktrees", (test) => {
  for (const place of ["~/side", ".trees/side", "/tmp/side"]) {
    test(`in ${place} are reported exactly when git status lists something`, async (install) => {
      await addWorktree(install, place);
      for (const [script, isChanged] of [
        [":", false],
        ["touch a; mkdir empty; echo 1 | tee x.log >out/built", false],
        ["echo more >>a", true],
        ["tr 1 2 <a >x.log; cat x.log >a", true],
        ["echo new >lib/new", true],
        ["echo more >>out/tracked", true],
        ["rm a", true],
        ["chmod +x a", true],
        ["ln -sf lib link", true],
        ["echo more >>a; git add a", true],
        ["echo more >>a; git commit -qam more", false],
      ]) {
        const status = await inSandbox(
          install,
          `cd ${place}; git reset -q --hard; git clean -qfd; ${script}; git --no-optional-locks status -s`,
        );
        assert.equal(status !== "", isChanged, script);
        assert.equal(/side' has uncommitted/.test(await warning(install)), isChanged, script);
        assert.doesNotMatch(await warning(install), /may have/, script);
      }
    });
  }

  test("hold rm back, in a fork too, until the remedy has saved the work", async (install) => {
    await addWorktree(install, "~/side");
    await inSandbox(install, "cd ~/side; echo kept >a; echo new >new");
    await carrel(install, "sleep", "c");
    await carrel(install, "fork", "c", "d");
    assertRefused(await install.run(["reset", "c"]), 1, "unapplied_changes");
    const refusal = await install.run(["rm", "d"]);
    assertRefused(refusal, 1, "unapplied_changes");
    await carrel(install, .../`carrel (exec .*?)`/.exec(refusal.stderr)[1].split(" "));
    const { stderr } = await carrel(install, "apply", "d", "--branch", "w");
    assert.doesNotMatch(stderr, /uncommitted/);
    await carrel(install, "rm", "d");
    assert.equal(await inRepo(install, "git stash apply -q w-stash; cat a new"), "kept\nnew\n");
  });

  for (const [name, end] of [
    ["sleep", (install) => carrel(install, "sleep", "c")],
    ["an apply", (install) => carrel(install, "apply", "c")],
    ["a discard of a path", (install) => carrel(install, "discard", "c", "a")],
    ["the daemon's stop", (install) => carrel(install, "stop")],
    ["a crash", killDaemon],
  ]) {
    test(`in /tmp are kept through ${name}, at a place that the notice names`, async (install) => {
      await addWorktree(install, "/tmp/work/side");
      await inSandbox(install, "echo more | tee -a a /tmp/work/other >>/tmp/work/side/a");
      await end(install);
      const script = "cd /carrel-worktrees/side; git status -s; git worktree prune -nv; ls /tmp";
      const { stdout, stderr } = await install.run(["exec", "-c", "c", "--", "sh", "-c", script]);
      assert.equal(stdout, " M a\n");
      assert.match(
        stderr,
        /'\/tmp\/work\/side' was kept, and is now at '\/carrel-worktrees\/side'/,
      );
      assert.doesNotMatch(stderr, /Removing/);
      assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /carrel-worktrees/);
      await inSandbox(install, "git worktree remove -f /carrel-worktrees/side");
    });
  }

  test("in /tmp are kept apart if they nest or share a name, in a fork too", async (install) => {
    await addWorktree(install, "/tmp/side");
    const add = (place, text) => `git worktree add -qd ${place}; echo ${text} >${place}/a`;
    await inSandbox(install, `echo one >/tmp/side/a; ${add("/tmp/side/in/side", "two")}`);
    await carrel(install, "sleep", "c");
    await carrel(install, "fork", "c", "d");
    await inSandbox(install, add("/tmp/side", "three"));
    await carrel(install, "sleep", "c");
    const list = `git worktree list | cut -d' ' -f1 | grep -v /workspace |
      while read -r w; do git -C $w diff | tail -1; done | sort | xargs`;
    assert.equal(await inSandbox(install, list), "+one +three +two\n");
    assert.equal(await inSandbox(install, list, "d"), "+one +two\n");
  });

  test("in /tmp are in a fork and a snapshot of a running sandbox", async (install) => {
    await addWorktree(install, "/tmp/work/side");
    const inner = "/tmp/work/side/.trees/inner";
    await inSandbox(
      install,
      `git worktree add -qd ${inner}; echo more | tee /tmp/other ${inner}/new >>/tmp/work/side/a`,
    );
    await carrel(install, "fork", "c", "d");
    await carrel(install, "snapshot", "create", "c", "s");
    await inSandbox(install, "git worktree prune; git -C /tmp/work/side checkout -q a");
    await carrel(install, "snapshot", "restore", "c", "s");
    const script = `git worktree prune; ls /tmp; cd /carrel-worktrees
      git -C side status -s; git -C inner status -s; touch /tmp/new side/new`;
    for (const id of ["c", "d"]) {
      const { stdout } = await carrel(install, "exec", "-c", id, "--", "sh", "-ec", script);
      assert.equal(stdout, " M a\n?? new\n", id);
      assertRefused(await install.run(["rm", id]), 1, "unapplied_changes", /carrel-worktrees/);
    }
  });

  test("are named by an apply with no files to write, and by a discard", async (install) => {
    await addWorktree(install, "~/side");
    await inSandbox(install, "cd ~/side; echo one >a; git commit -qam one; echo two >a");
    const { stderr } = await carrel(install, "apply", "c");
    assert.match(stderr, /side' has uncommitted changes[^]*commits were not copied/);
    const discarded = await carrel(install, "discard", "c");
    assert.match(discarded.stderr, /no longer git worktrees.*'\/home\/user\/side'/);
    assert.doesNotMatch(discarded.stderr, /stash/);
    assert.equal(await install.output("cat ~/side/a", "-c", "c"), "two\n");
  });

  test("show in ls", async (install) => {
    await addWorktree(install, "~/side");
    assert.equal((await install.json("ls"))[0].other_work, false);
    await inSandbox(install, "echo more >>~/side/a");
    assert.match((await carrel(install, "ls")).stdout, / 0 and other work /);
  });

  test("hold nothing back once they are deleted", async (install) => {
    await addWorktree(install, "~/side");
    await inSandbox(install, "echo more >>~/side/a; rm -r ~/side");
    await carrel(install, "rm", "c");
  });
});
