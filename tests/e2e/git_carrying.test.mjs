// What the sandbox's git writes reaches the host's repository, and undoes nothing of the host's.
import assert from "node:assert/strict";
import fs from "node:fs";

import { environment, mount, network } from "./support/boundary.mjs";
import { gitServer } from "./support/git_server.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, assertRefused } from "./support/install.mjs";

const USER_SETTINGS = `[user]\nname = Dev\nemail = dev@example.test\n[init]\ndefaultBranch = main\n`;

// `commit NAME` commits a file of that name, and `repository NAME` makes one with the commit "a".
const FUNCTIONS = `export GIT_EDITOR=true
  commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }
  repository() { git init -q "$1"; (cd "$1"; commit a); }
  submodule() { git -c protocol.file.allow=always submodule -q "$@"; }`;
const WITH_SUBMODULE = `repository lib; repository repo
  (cd repo; submodule add ../lib sub; git commit -qm sub)`;
const ORIGIN = "https://app.test/mine.git";
const WITH_ORIGIN = `repository repo; git -C repo remote add origin ${ORIGIN}`;

const host = (install, script, folder = "repo") =>
  onHost(install, `${FUNCTIONS}; cd ${folder}; ${script}`);
const mounted = (source, mode = "rw") => ["-c", "c", "--mount", `${source}:/workspace:${mode}`];
const subjects = (install, folder, revision = "") =>
  host(install, `git log --format=%s ${revision}`, folder);

/** Gives the user git settings, which the daemon finds too, and runs a script on the host. */
function prepare(install, script) {
  install.env.HOME = install.folder;
  install.write(".gitconfig", USER_SETTINGS);
  return host(install, script, ".");
}

/** Runs a script in a sandbox. Each of its commands must succeed. */
const inside = (install, script, flags = mounted("repo")) =>
  install.output(`set -e; ${FUNCTIONS}; ${script}`, ...flags);

/** Runs `script` in a sandbox, then `meanwhile` on the host, before that call ends. */
async function atOnce(install, script, meanwhile) {
  const held = `${FUNCTIONS}; ${script}; echo ready; read`;
  const running = install.start(["exec", ...mounted("repo"), "--", "bash", "-ec", held]);
  await running.printed("ready");
  await host(install, meanwhile);
  running.child.stdin.end("\n");
  const { status, stderr } = await running.ended;
  assert.equal(status, 0, stderr);
}

async function assertSound(install, folder, status = "") {
  const look = "git fsck --full --no-dangling >&2; git status --short";
  assert.equal(await host(install, look, folder), status);
}

asOrdinaryUser("git's state beside the branches", (test) => {
  test("a branch that another worktree has checked out stays where it is", async (install) => {
    await prepare(install, "repository repo; git -C repo worktree add -q ../other -b theirs");
    const deleted = await install.bash(
      "git worktree prune; git branch -D theirs",
      ...mounted("repo"),
    );
    assert.match(deleted.stderr, /another worktree has checked out, so it was kept/);
    await inside(install, "commit b; git branch -f theirs");
    assert.equal(await subjects(install, "other"), "a\n");
    await assertSound(install, "other");
  });

  test("the host can end a bisection that the sandbox began", async (install) => {
    await prepare(install, "repository repo; cd repo; commit b; commit c");
    await inside(install, "git bisect start HEAD HEAD~2");
    assert.equal(await host(install, "git bisect reset >&2; git branch --show-current"), "main\n");
  });

  test("a new worktree is told of once", async (install) => {
    await prepare(install, "repository repo");
    const added = await install.bash("git worktree add -q .wt -b side", ...mounted("repo"));
    assert.match(added.stderr, /worktree '\/workspace\/.wt' only in the sandbox/);
    assert.equal((await install.bash("git branch more", ...mounted("repo"))).stderr, "");
  });

  test("no branch of the host's follows a remote that stays in the sandbox", async (install) => {
    await prepare(install, "repository origin; git clone -q origin repo");
    await inside(install, "git remote rename origin up");
    assert.equal(await host(install, "git pull -q; git remote"), "origin\n");
  });
});

asOrdinaryUser("the host's git settings", (test) => {
  for (const script of ["rm .git/config", ": >.git/config"]) {
    test(`survive \`${script}\``, async (install) => {
      await prepare(
        install,
        `${WITH_ORIGIN}; cd repo; git config core.hooksPath .husky/_; git config user.name Host
        git config branch.main.remote origin; git config branch.main.merge refs/heads/main`,
      );
      const look = () => host(install, "git config --local --list");
      const before = await look();
      await inside(install, script);
      assert.equal(await look(), before);
      await inside(install, "commit b");
      await install.json("sleep", "c");
      assert.equal(await look(), before);
      assert.equal(await subjects(install, "repo"), "b\na\n");
    });
  }

  const [remove, add] = ["git remote remove origin", "git remote add origin https://other.test/x"];
  for (const [name, scripts] of [
    ["one call", [`${remove}; ${add}`]],
    ["two calls", [remove, add]],
  ]) {
    test(`keep origin, when the sandbox removes it and adds another in ${name}`, async (install) => {
      await prepare(install, WITH_ORIGIN);
      const look = () => host(install, "git remote -v; git config --get-all remote.origin.fetch");
      const before = await look();
      for (const script of scripts) await inside(install, script);
      assert.equal(await inside(install, "git remote get-url origin"), "https://other.test/x\n");
      assert.equal(await look(), before);
      await install.json("sleep", "c");
      assert.equal(await look(), before);
    });
  }
});

asOrdinaryUser("submodules and worktrees", (test) => {
  test("the host's edits in a submodule's git folder outlast later calls", async (install) => {
    await prepare(install, WITH_SUBMODULE);
    // The alias stays in the sandbox, which therefore keeps its own file of settings.
    await inside(install, "cd sub; git config alias.s status; git config user.name Box; commit b");
    await host(
      install,
      `git config user.name Host; git config pull.rebase true; git switch -qc mine; commit c
      echo d >d; git add d`,
      "repo/sub",
    );
    await inside(install, "commit e; git -C sub config user.email box@example.test");
    await install.json("sleep", "c");
    const look = "git config user.name; git config pull.rebase; git branch --show-current";
    assert.equal(await host(install, look, "repo/sub"), "Host\ntrue\nmine\n");
    assert.equal(await subjects(install, "repo/sub"), "c\nb\na\n");
    await assertSound(install, "repo/sub", "A  d\n");
  });

  for (const [where, target] of [
    ["its own path", (install) => install.path("tree")],
    ["another path", () => "/workspace"],
  ]) {
    test(`a commit in the submodule of a linked worktree that is mounted at ${where}`, async (install) => {
      await prepare(
        install,
        `${WITH_SUBMODULE}; git -C repo worktree add -q ../tree -b topic; cd tree; submodule update --init`,
      );
      const flags = ["-c", "c", "--mount", `tree:${target(install)}:rw`];
      await inside(
        install,
        `cd ${target(install)}; (cd sub; commit b); git commit -qam newer`,
        flags,
      );
      assert.equal(await subjects(install, "tree/sub"), "b\na\n");
      assert.equal(await subjects(install, "tree"), "newer\nsub\na\n");
      assert.equal(await subjects(install, "repo/sub"), "a\n");
      for (const folder of ["tree", "tree/sub", "repo"]) await assertSound(install, folder);
    });
  }

  test("work in a worktree that lies inside the mount reaches the host", async (install) => {
    await prepare(
      install,
      "repository repo; cd repo; echo /trees >.git/info/exclude; git worktree add -q trees/topic",
    );
    // A worktree names its git folder by the full path, so the mount has that path too.
    const path = install.path("repo");
    const script = `cd ${path}/trees/topic; commit b; git switch -qc other; echo c >c; git add c`;
    await inside(install, script, ["-c", "c", "--mount", `repo:${path}:rw`]);
    assert.equal(await host(install, "git branch --show-current", "repo/trees/topic"), "other\n");
    assert.equal(await subjects(install, "repo", "topic"), "b\na\n");
    await assertSound(install, "repo/trees/topic", "A  c\n");
    await assertSound(install, "repo");
  });
});

asOrdinaryUser("a rebase that the sandbox leaves at a conflict", (test) => {
  async function stopRebase(install, options = "") {
    await prepare(
      install,
      `repository repo; cd repo; git branch topic; commit b; git switch -q topic
      echo other >b; git add b; git commit -qm other; commit c`,
    );
    await inside(install, `echo unsaved >a; ! git rebase --autostash ${options} main`);
    await assertSound(install, "repo", "AA b\n");
  }
  const CONTINUE = "echo both >b; git add b; git rebase --continue";

  async function assertEnded(install, history) {
    const look =
      "git status -sb; cat a; git stash list; git log --format=%s; ls .git | grep rebase- || :";
    const wanted = `## topic\n M a\nunsaved\n${history}`;
    assert.equal(await host(install, look), wanted);
    const seen = await inside(install, look);
    await install.json("sleep", "c");
    assert.equal(await host(install, look), wanted);
    assert.equal(seen, wanted);
  }

  for (const backend of ["--merge", "--apply"]) {
    test(`can be continued on the host, with ${backend}`, async (install) => {
      await stopRebase(install, backend);
      await host(install, CONTINUE);
      await assertEnded(install, "c\nother\nb\na\n");
    });

    test(`can be aborted on the host, with ${backend}`, async (install) => {
      await stopRebase(install, backend);
      await host(install, "git rebase --abort");
      await assertEnded(install, "c\nother\na\n");
    });
  }

  for (const [name, options, edit] of [
    ["from the start", '--exec "touch ran"', ":"],
    ["added later", "", "echo 'exec touch ran' >>.git/rebase-merge/git-rebase-todo"],
  ]) {
    test(`runs no \`exec\` step on the host, and loses no commit: one ${name}`, async (install) => {
      await stopRebase(install, options);
      await inside(install, edit);
      const ending = `if ${CONTINUE}; then echo continued; else git rebase --abort; fi`;
      const hasContinued = (await host(install, ending)).endsWith("continued\n");
      assert.ok(!fs.existsSync(install.path("repo/ran")));
      await assertEnded(install, hasContinued ? "c\nother\nb\na\n" : "c\nother\na\n");
    });
  }
});

asOrdinaryUser("work at the same time", (test) => {
  test("commands in two mounted repositories all end, and all their refs come", async (install) => {
    await prepare(install, "repository one; repository two");
    const flags = ["-c", "c", "--mount", "one:/one:rw", "--mount", "two:/two:rw"];
    await inside(install, "true", flags);
    const names = ["t1", "t2", "t3", "t4", "t5", "t6"];
    const tag = (name) =>
      inside(install, `git -C /one tag -am 1 ${name}; git -C /two tag -am 2 ${name}`, flags);
    await Promise.all(names.map(tag));
    for (const folder of ["one", "two"]) {
      assert.equal(await host(install, "git tag", folder), `${names.join("\n")}\n`);
      await assertSound(install, folder);
    }
  });

  test("git in one command is not disturbed by the calls that end meanwhile", async (install) => {
    await prepare(install, "repository repo");
    const script = `${FUNCTIONS}; echo ready; until [ -e enough ]; do commit $((++n)); done; echo $n`;
    const running = install.start(["exec", ...mounted("repo"), "--", "bash", "-ec", script]);
    await running.printed("ready");
    for (let call = 0; call < 12; call++) await inside(install, "true");
    install.write("repo/enough", "");
    const { status, stdout, stderr } = await running.ended;
    assert.deepEqual([status, stderr], [0, ""]);
    assert.equal(`ready\n${await host(install, "git rev-list --count HEAD~")}`, stdout);
  });

  test("git goes on working while a process has one of the host's objects open", async (install) => {
    await prepare(install, "repository repo; git -C repo gc -q");
    await inside(install, "commit b; exec 3<.git/objects/pack/*.pack; sleep 600 &");
    for (const name of ["c", "d"]) await inside(install, `commit ${name}`);
    assert.equal(await subjects(install, "repo"), "d\nc\nb\na\n");
    await assertSound(install, "repo");
  });

  test("what each side stages is staged afterwards, on both", async (install) => {
    await prepare(install, "repository repo; cd repo; commit b; commit c; commit d");
    await atOnce(
      install,
      "echo B >B; git add B; git rm -q c",
      "echo A >A; echo edited >a; git add A a; git rm -q d",
    );
    const wanted = "A  A\nA  B\nM  a\nD  c\nD  d\n";
    await assertSound(install, "repo", wanted);
    assert.equal(await inside(install, "git status --short"), wanted);
  });

  const PACK = "git pack-refs --all";
  const REFS = "git for-each-ref --format='%(refname:short) %(subject)'";
  const ADVANCE = "git branch new; git branch -f loose main; git branch -f packed main";
  for (const [side, script, meanwhile] of [
    ["sandbox", PACK, ADVANCE],
    ["host", ADVANCE, PACK],
  ]) {
    test(`no ref is lost when the ${side} packs refs, and the other side moves some`, async (install) => {
      await prepare(
        install,
        `repository repo; cd repo; git branch packed; ${PACK}; git branch loose; git branch kept
        commit b; git tag -am v1 v1`,
      );
      await atOnce(install, script, meanwhile);
      const look = `${REFS} | grep -v ^carrel/`;
      const wanted = "kept a\nloose b\nmain b\nnew b\npacked b\nv1 v1\n";
      assert.equal(await host(install, look), wanted);
      assert.equal(await inside(install, look), wanted);
      await assertSound(install, "repo");
    });
  }

  test("packing refs in the sandbox undoes no change to a branch on the host", async (install) => {
    await prepare(
      install,
      "repository repo; cd repo; git branch ahead; git branch gone; commit b; git branch back",
    );
    const change = "git branch -f ahead main; git branch -f back main~; git branch -qD gone";
    await atOnce(install, PACK, change);
    assert.equal(await host(install, REFS), "ahead b\nback a\nmain b\n");
  });
});

asOrdinaryUser("unusual object folders", (test) => {
  test("a partial clone takes the sandbox's fetches and commits", async (install) => {
    const port = await gitServer(install);
    await prepare(
      install,
      `repository seed; cd seed; git config uploadpack.allowFilter true; git switch -qc side; commit s
      git switch -q main; git clone -q --filter=blob:none git://localhost:${port}/seed ../repo
      git switch -qc late; commit l`,
    );
    const parts = [mount("repo", "/workspace", 'mode = "rw"'), network(`localhost:${port}`)];
    const flags = ["-c", "c", ...environment(install, ...parts)];
    const script = "git fetch -q; git show origin/side:s; commit b";
    assert.equal(await inside(install, script, flags), "s\n");
    assert.equal(await subjects(install, "repo"), "b\na\n");
    await host(install, "git gc -q");
    await assertSound(install, "repo");
    assert.equal(await host(install, "git show origin/late:l origin/side:s"), "l\ns\n");
  });

  test("what an interrupted git left in objects/ holds nothing up", async (install) => {
    const leave = (name) => `left=.git/objects/tmp_objdir-incoming-${name}; mkdir -p $left/pack
      echo ${name} | GIT_OBJECT_DIRECTORY=$left git hash-object -w --stdin; echo half >$left/pack/tmp_pack_1`;
    await prepare(install, `repository repo; cd repo; ${leave("host")}`);
    await inside(install, `${leave("sandbox")}; commit b`);
    await host(install, "commit c");
    await inside(install, "commit d");
    assert.equal(await subjects(install, "repo"), "d\nc\nb\na\n");
    await install.json("sleep", "c");
    assert.equal(await host(install, "ls .git/objects | grep tmp"), "tmp_objdir-incoming-host\n");
    await assertSound(install, "repo");
  });
});

asOrdinaryUser("a branch from a review mount", (test) => {
  for (const [name, script] of [
    ["an edit", "echo sandbox >a"],
    ["a commit", "echo sandbox >a; git commit -qam sandbox"],
  ]) {
    test(`starts where the sandbox did, though the host has moved on since ${name}`, async (install) => {
      const start = await prepare(install, "repository repo; git -C repo rev-parse HEAD");
      await inside(install, script, mounted("repo", "review"));
      await host(install, "echo host >a; git commit -qam host; commit b");
      await install.json("apply", "c", "--branch", "agent");
      assert.equal(await host(install, "git merge-base main agent"), start);
      const look = "git diff --name-status main...agent; git show agent:a";
      assert.equal(await host(install, look), "M\ta\nsandbox\n");
      await assertSound(install, "repo");
    });
  }

  test("is refused after a commit in a submodule, which `rm` does not drop unasked", async (install) => {
    await prepare(install, WITH_SUBMODULE);
    await inside(install, "cd sub; commit b", mounted("repo", "review"));
    const refused = await install.run(["apply", "c", "--branch", "agent"]);
    assertRefused(refused, 1, "invalid_request", /submodule/);
    assert.equal(await host(install, "git branch"), "* main\n");
    await install.json("apply", "c");
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes", /--force/);
    await install.json("rm", "c", "--force");
  });
});
