// Git in mounted folders: the host's git runs nothing of the sandbox's, and ordinary git works.
import assert from "node:assert/strict";
import fs from "node:fs";

import { denied, environment, mount, network } from "./support/boundary.mjs";
import { gitServer } from "./support/git_server.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, SELF, testAs, until } from "./support/install.mjs";
import { daemonPid, descendants, isRunning } from "./support/processes.mjs";

const RW = 'mode = "rw"';
const USER_SETTINGS = `[user]\nname = Dev\nemail = dev@example.test\n[init]\ndefaultBranch = main\n`;

// `commit NAME` commits a file of that name, and `repository NAME` makes one with the commit "a".
const FUNCTIONS = `commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }
  repository() { git init -q "$1"; (cd "$1"; commit a); }`;
const WITH_SUBMODULE = `repository lib; repository repo
  git -C repo -c protocol.file.allow=always submodule -q add ../lib sub; git -C repo commit -qm sub`;
const WITH_WORKTREE = "repository repo; git -C repo worktree add -q ../tree -b topic";

const host = (install, script, folder = ".") =>
  onHost(install, `${FUNCTIONS}; cd ${folder}; ${script}`);
const mounted = (source, mode = "rw") => ["-c", "c", "--mount", `${source}:/workspace:${mode}`];
const subjects = (install, folder, revision = "") =>
  host(install, `git log --format=%s ${revision}`, folder);

/** Gives the user git settings, which the daemon finds too, and runs a script on the host. */
function prepare(install, script, moreSettings = "") {
  install.env.HOME = install.folder;
  install.write(".gitconfig", USER_SETTINGS + moreSettings);
  return host(install, script);
}

/** Runs a script in a sandbox. Each of its commands must succeed, with no blocking denial. */
async function inside(install, script, flags = ["-c", "c"]) {
  const result = await install.result(`set -e; ${FUNCTIONS}; ${script}`, ...flags);
  const blocking = result.denials?.filter(({ quiet }) => !quiet);
  assert.deepEqual([result.exit_code, blocking], [0, []], `${script}\n${JSON.stringify(result)}`);
  return result.stdout;
}

const assertSound = (install, folder, status = "") =>
  host(install, "git fsck --full --no-dangling >&2; git status --short", folder).then((got) =>
    assert.equal(got, status),
  );

/** Defines $MARK, which makes the marker, and `hook FILE`. Only the host has the marker's folder. */
const planting = (install) => `MARK="touch ${install.path("marker")}"
  hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$MARK" >"$1"; chmod +x "$1"; }`;

/** Uses git on the host as a person would after an agent, and says whether that made the marker. */
async function runsPlantedCode(install, folder) {
  const marker = install.path("marker");
  assert.ok(!fs.existsSync(marker), "the marker was made before the host's git ran");
  await host(install, "git status; git diff; git log -p; git commit --allow-empty -m mine", folder);
  const ran = fs.existsSync(marker);
  fs.rmSync(marker, { force: true });
  return ran;
}

// `setUp` runs on the host and `script` in the sandbox. The host's git then runs in `usedIn`.
const GUARDS = {
  "a hook": { script: "hook .git/hooks/pre-commit" },
  "a setting": { script: 'git config core.fsmonitor "$MARK"' },
  "an included file of settings": {
    script: 'git config -f more core.fsmonitor "$MARK"; git config include.path ../more',
  },
  "another common folder": {
    script: `mkdir .git/c; cp -r .git/{objects,refs,HEAD,config} .git/c
      git config -f .git/c/config core.fsmonitor "$MARK"; echo c >.git/commondir`,
  },
  "a git folder that is swapped for a copy": {
    script: "cp -r .git copy; hook copy/hooks/pre-commit; mv .git old && mv copy .git",
  },
  "a submodule's settings": {
    setUp: WITH_SUBMODULE,
    script: 'git -C sub config core.fsmonitor "$MARK"',
  },
  "a submodule's .git file": {
    setUp: WITH_SUBMODULE,
    script: `cp -r .git/modules/sub copy; git config -f copy/config --unset core.worktree
      git config -f copy/config core.fsmonitor "$MARK"; echo "gitdir: ../copy" >sub/.git`,
  },
  "a submodule that is not checked out": {
    setUp: `${WITH_SUBMODULE}; git -C repo submodule -q deinit sub`,
    script: 'repository sub; git -C sub config core.fsmonitor "$MARK"',
  },
  "a nested repository that is added to the index": {
    script: 'repository nested; git add nested; git -C nested config core.fsmonitor "$MARK"',
  },
  "a worktree's own settings, after a sparse checkout": {
    setUp: "repository repo; git -C repo sparse-checkout set docs",
    script: 'git config --worktree core.fsmonitor "$MARK"',
  },
  "an ignored hook under core.hooksPath": {
    setUp: `repository repo; cd repo; mkdir -p .husky/_; echo '*' >.husky/_/.gitignore
      git config core.hooksPath .husky/_`,
    script: "hook .husky/_/pre-commit",
  },
  "a core.hooksPath folder that does not exist yet": {
    setUp: "repository repo; git -C repo config core.hooksPath .husky/_",
    script: "hook .husky/_/pre-commit; echo '*' >.husky/_/.gitignore",
  },
  "a hook in a folder of repositories": {
    setUp: "repository all/one; repository all/team/two",
    sources: { all: "/workspace" },
    script: "hook team/two/.git/hooks/pre-commit",
    usedIn: "all/team/two",
  },
  "a worktree's main git folder, mounted beside it": {
    setUp: WITH_WORKTREE,
    sources: { tree: "/workspace", "repo/.git": "/main.git" },
    script: "hook /main.git/hooks/pre-commit",
    usedIn: "tree",
  },
  "a worktree's .git file": {
    setUp: WITH_WORKTREE,
    sources: { tree: "/workspace" },
    script: `cd /tmp; repository own; hook own/.git/hooks/pre-commit; cd /workspace
      cp -r /tmp/own/.git copy; echo "gitdir: copy" >.git`,
    usedIn: "tree",
  },
  "a hook, where `protect` names another file": {
    keys: 'protect = ["Makefile"]',
    script: "hook .git/hooks/pre-commit",
  },
  "a repository that the sandbox makes in an empty mount": {
    setUp: "mkdir repo",
    script: 'repository .; hook .git/hooks/pre-commit; git config core.fsmonitor "$MARK"',
  },
};

asOrdinaryUser("the host's git runs nothing of the sandbox's", (test) => {
  for (const [name, guard] of Object.entries(GUARDS)) {
    const { setUp = "repository repo", script, usedIn = "repo", keys = "" } = guard;
    const { sources = { repo: "/workspace" } } = guard;

    test(name, async (install) => {
      await prepare(install, "mkdir open guarded");
      const plant = async (folder, moreKeys) => {
        await host(install, setUp, folder);
        const mounts = Object.entries(sources).map(([source, target]) =>
          mount(`${folder}/${source}`, target, `${RW}\n${keys}\n${moreKeys}`),
        );
        const flags = ["-c", folder, ...environment(install, ...mounts)];
        const all = `${FUNCTIONS}; ${planting(install)}; ${script}; echo tried`;
        assert.match(await install.output(all, ...flags), /tried\n$/);
      };

      await plant("open", "protect_git = false");
      assert.ok(await runsPlantedCode(install, `open/${usedIn}`), "unguarded, it must run");

      await plant("guarded", "");
      // What is carried over differs once no process is left, so both moments are tried.
      assert.ok(
        !(await runsPlantedCode(install, `guarded/${usedIn}`)),
        "it ran, with the sandbox up",
      );
      await install.bash(`${FUNCTIONS}; ${planting(install)}; ${script}`, "-c", "guarded");
      await install.json("sleep", "guarded");
      assert.ok(
        !(await runsPlantedCode(install, `guarded/${usedIn}`)),
        "it ran, after the sandbox",
      );
    });
  }

  test("settings that a process keeps writing while the host replaces their file", async (install) => {
    await prepare(install, "repository open; repository guarded");
    for (const [folder, keys, runs] of [
      ["open", "protect_git = false", true],
      ["guarded", "", false],
    ]) {
      const flags = environment(install, mount(folder, "/workspace", `${RW}\n${keys}`));
      const script = `${planting(install)}
        write() { printf '[core]\\nfsmonitor = %s\\n' "$MARK" >>.git/config; }
        (until [ -e replaced ]; do write; sleep 0.01; done; write; touch written) &>/dev/null &`;
      await install.output(script, "-c", folder, ...flags);
      await host(install, "git config user.name Host; touch replaced", folder);
      await until("it has written again", () => fs.existsSync(install.path(`${folder}/written`)));
      await install.json("sleep", folder);
      assert.equal(await runsPlantedCode(install, folder), runs, folder);
      assert.equal(await host(install, "git config user.name", folder), "Host\n");
    }
  });

  test("nor after the changes of a review mount are applied", async (install) => {
    await prepare(install, `${WITH_SUBMODULE}; git -C repo config core.hooksPath .husky/_`);
    const scripts = [
      "a submodule's .git file",
      "a nested repository that is added to the index",
      "a core.hooksPath folder that does not exist yet",
      "an included file of settings",
      "another common folder",
    ].map((name) => GUARDS[name].script);
    await inside(install, [planting(install), ...scripts].join("\n"), mounted("repo", "review"));
    assert.ok(!(await runsPlantedCode(install, "repo")));
    await install.json("apply", "c");
    assert.ok(fs.existsSync(install.path("repo/more")));
    assert.ok(!(await runsPlantedCode(install, "repo")));
  });
});

asOrdinaryUser("the host's repository stays whole", (test) => {
  for (const command of ["git worktree prune", "git gc -q --prune=now"]) {
    test(`a sibling worktree survives \`${command}\``, async (install) => {
      // Only the sibling's HEAD and index keep these objects alive.
      await prepare(
        install,
        `${WITH_WORKTREE}; cd tree; git switch -q --detach; commit b; echo staged >c; git add c`,
        "[gc]\nworktreePruneExpire = now\n",
      );
      const script = `git config gc.worktreePruneExpire now; ${command}; test ! -e .git/worktrees/tree`;
      await inside(install, script, mounted("repo"));
      await install.json("sleep", "c");
      await assertSound(install, "tree", "A  c\n");
      assert.equal(await host(install, "git show :c HEAD:b", "tree"), "staged\nb\n");
    });
  }

  test("`rm -rf .git` in an rw mount deletes nothing of the host's", async (install) => {
    await prepare(install, "repository repo; cd repo; commit b; git branch other; git tag v1");
    const look = () => host(install, "git show-ref --head; git reflog; cat .git/config", "repo");
    const before = await look();
    await install.bash("rm -rf .git", ...mounted("repo"));
    assert.equal(await look(), before);
    await install.bash(`${FUNCTIONS}; git init -q; git add -A; git commit -qm anew`, "-c", "c");
    await install.json("sleep", "c");
    assert.equal(await look(), before);
    await assertSound(install, "repo");
  });

  for (const mode of ["rw", "review"]) {
    test(`adding everything leaves hidden files as they are, in ${mode}`, async (install) => {
      await prepare(
        install,
        `repository ${mode}; cd ${mode}; mkdir keys; commit tracked.key; commit keys/k; echo token >.env`,
      );
      const keys = `mode = "${mode}"\nhide = [".env", "tracked.key", "keys"]`;
      const flags = environment(install, mount(mode, "/workspace", keys));
      const script = "echo b >b; git add -A; git commit -qm b; git show --format= --name-status";
      assert.equal(await inside(install, script, flags), "A\tb\n", mode);
      await assertSound(install, mode, "?? .env\n");
    });
  }

  test("when both sides commit in turn, each sees the other's commits", async (install) => {
    await prepare(install, "repository repo");
    await inside(install, "commit b", mounted("repo"));
    await host(install, "commit c", "repo");
    assert.equal(await inside(install, "git status --short; commit d"), "");
    assert.equal(await subjects(install, "repo"), "d\nc\nb\na\n");
    await assertSound(install, "repo");
  });

  test("when both sides commit at once, neither commit is lost", async (install) => {
    await prepare(install, "repository repo");
    // Nothing is carried over while a process has a file of git's open.
    const script = `${FUNCTIONS}; exec 3>.git/held; commit theirs; echo ready; read; rm .git/held`;
    const running = install.start(["exec", ...mounted("repo"), "--", "bash", "-ec", script]);
    await running.printed("ready");
    await host(install, "commit mine", "repo");
    running.child.stdin.end("\n");
    const { status, stderr } = await running.ended;
    assert.equal(status, 0, stderr);
    assert.equal(await subjects(install, "repo"), "mine\na\n");
    const spare = (await host(install, "git branch --list 'carrel/*'", "repo")).trim();
    assert.equal(await subjects(install, "repo", spare), "theirs\na\n");
    assert.ok(stderr.includes(spare), `the branch must be named: ${stderr}`);
    await assertSound(install, "repo", "?? theirs\n");
  });

  test("a commit in a throwaway sandbox is on the host when exec returns", async (install) => {
    await prepare(install, "repository repo");
    await inside(install, "commit b", ["--mount", "repo:/workspace:rw"]);
    assert.equal(await subjects(install, "repo"), "b\na\n");
    await assertSound(install, "repo");
  });

  for (const [kind, flags] of [
    ["conversation", ["-c", "c"]],
    ["throwaway sandbox", []],
  ]) {
    test(`a ${kind}'s commit reaches the host though the daemon crashes`, async (install) => {
      await prepare(install, "repository repo");
      await install.json("ls");
      const daemon = await daemonPid(install);
      const script = `${FUNCTIONS}; touch .git/config.lock; commit b; echo ready; read`;
      const command = ["--mount", "repo:/workspace:rw", "--", "bash", "-ec", script];
      const running = install.start(["exec", ...flags, ...command]);
      await running.printed("ready");
      const processes = [daemon, ...descendants(daemon)];
      process.kill(daemon, "SIGKILL");
      await running.ended;
      await until("its processes have gone", () => !processes.some(isRunning));
      await install.json("ls");
      await until(
        "the commit has come",
        async () => (await subjects(install, "repo")) === "b\na\n",
      );
      await install.run(["stop"]);
      await assertSound(install, "repo");
    });
  }

  test("a snapshot of a review mount brings back ignored files", async (install) => {
    await prepare(install, "repository repo; cd repo; echo '*.log' >.gitignore; echo old >old.log");
    await inside(install, "echo new >new.log", mounted("repo", "review"));
    assert.deepEqual((await install.json("snapshot", "create", "c", "s")).left_out, []);
    await inside(install, "git clean -qfdX; test ! -e old.log");
    await install.json("snapshot", "restore", "c", "s");
    assert.equal(await inside(install, "cat old.log new.log"), "old\nnew\n");
  });

  test("snapshots and forks say that they leave out an rw mount", async (install) => {
    await prepare(install, "repository repo");
    await inside(install, "true", mounted("repo"));
    for (const command of ["snapshot create c s", "snapshot restore c s", "fork c copy"]) {
      const { status, stderr } = await install.run(command.split(" "));
      assert.equal(status, 0, stderr);
      assert.match(stderr, /'\/workspace' is left out/, command);
    }
  });
});

asOrdinaryUser("git's own files lie elsewhere", (test) => {
  // The source, what makes it, and the folder in it in which git is used.
  for (const [name, source, setUp, folder] of [
    ["a linked worktree", "tree", WITH_WORKTREE, "."],
    ["a submodule", "repo/sub", WITH_SUBMODULE, "."],
    ["a repository with a submodule", "repo", WITH_SUBMODULE, "sub"],
  ]) {
    for (const mode of ["ro", "review", "rw"]) {
      test(`${name} works in a mount that is ${mode}`, async (install) => {
        const onTheHost = `${source}/${folder}`;
        await prepare(install, `${setUp}; echo edited >${onTheHost}/a`);
        const look = `git status >/dev/null; cd ${folder}; git status --short; git log --format=%s`;
        assert.equal(await inside(install, look, mounted(source, mode)), " M a\na\n");
        if (mode === "ro") {
          const refused = await install.result(`git -C ${folder} commit -qam b`, "-c", "c");
          assert.notEqual(refused.exit_code, 0);
        } else {
          await inside(install, `git -C ${folder} commit -qam b`);
          assert.equal(await inside(install, look), "b\na\n");
        }
        assert.equal(await subjects(install, onTheHost), mode === "rw" ? "b\na\n" : "a\n");
        await assertSound(install, onTheHost, mode === "rw" ? "" : " M a\n");
      });
    }
  }
});

asOrdinaryUser("ordinary git works in an rw mount, and blocks nothing", (test) => {
  /** Serves the bare repository "origin.git". Returns its URL, and flags that mount "repo". */
  async function withServer(install) {
    const port = await gitServer(install);
    const parts = [mount("repo", "/workspace", RW), network(`app.test:${port}`)];
    const flags = ["-c", "c", ...environment(install, ...parts)];
    return { url: `git://app.test:${port}/origin.git`, flags };
  }
  const ORIGIN = "repository seed; git clone -q --bare seed origin.git";

  test("settings: core.hooksPath to the value that it has, and user.name", async (install) => {
    await prepare(install, "repository repo; git -C repo config core.hooksPath .husky/_");
    const script = "git config core.hooksPath .husky/_; git config user.name Agent";
    const { status, stderr } = await install.bash(script, ...mounted("repo"), "--fail-on-denial");
    assert.deepEqual([status, stderr], [0, ""]);
    const look = "git config core.hooksPath; git config user.name";
    assert.equal(await inside(install, look), ".husky/_\nAgent\n");
    assert.equal(await host(install, look, "repo"), ".husky/_\nAgent\n");
  });

  test("a setting that stays in the sandbox holds there, and is named", async (install) => {
    await prepare(install, "repository repo");
    const { status, stderr } = await install.bash("git config alias.s status", ...mounted("repo"));
    assert.equal(status, 0);
    assert.match(stderr, /only in the sandbox.*alias\.s/);
    await inside(install, "git s");
    assert.doesNotMatch(await host(install, "cat .git/config", "repo"), /alias/);
  });

  test("`git branch -d` and `-m`, with loose and packed branches", async (install) => {
    await prepare(
      install,
      `repository repo; cd repo; git branch -qt packed; git branch -qt old; git pack-refs --all
      git branch -qt loose`,
    );
    const script = "git branch -d packed loose; git branch -m old new; git branch -m main trunk";
    await inside(install, script, mounted("repo"));
    const look = "git branch; git config --name-only --get-regexp ^branch | sort";
    const wanted = "  new\n* trunk\nbranch.new.merge\nbranch.new.remote\n";
    assert.equal(await host(install, look, "repo"), wanted);
    assert.equal(await inside(install, look), wanted);
    await assertSound(install, "repo");
  });

  test("`git push -u`", async (install) => {
    const { url, flags } = await withServer(install);
    await prepare(
      install,
      `${ORIGIN}; git clone -q seed repo; git -C repo remote set-url origin ${url}`,
    );
    await inside(install, "git switch -qc topic; commit b; git push -qu origin topic", flags);
    assert.equal(await subjects(install, "origin.git", "topic"), "b\na\n");
    assert.equal(await host(install, "git status -sb", "repo"), "## topic...origin/topic\n");
  });

  test("`git submodule update --init`", async (install) => {
    const { url, flags } = await withServer(install);
    await prepare(
      install,
      `${WITH_SUBMODULE}; git clone -q --bare lib origin.git; mv repo first; cd first
      git config -f .gitmodules submodule.sub.url ${url}; git commit -qam url; git clone -q . ../repo`,
    );
    assert.equal(await inside(install, "git submodule -q update --init; cat sub/a", flags), "a\n");
    assert.equal(await inside(install, "git status --short; git -C sub log --format=%s"), "a\n");
    await install.json("sleep", "c");
    assert.match(
      await host(install, "cat sub/a; git submodule status", "repo"),
      /^a\n \w{40} sub /,
    );
    await assertSound(install, "repo");
    await assertSound(install, "repo/sub");
  });

  test("`git init` in an empty mount", async (install) => {
    await prepare(install, "mkdir repo");
    await inside(install, "repository .", mounted("repo"));
    await inside(install, "commit b");
    assert.equal(await subjects(install, "repo", "main"), "b\na\n");
    await assertSound(install, "repo");
  });

  test("`git clone` into an empty mount", async (install) => {
    const { url, flags } = await withServer(install);
    await prepare(install, `${ORIGIN}; mkdir repo`);
    await inside(install, `git clone -q ${url} .`, flags);
    assert.equal(
      await host(install, "git status -sb; git remote get-url origin", "repo"),
      `## main...origin/main\n${url}\n`,
    );
    await assertSound(install, "repo");
  });

  test("a rebase, also one that stops at a conflict between two calls", async (install) => {
    await prepare(install, "repository repo; cd repo; git branch topic; commit b");
    await inside(install, "git switch -q topic; commit c; git rebase -q main", mounted("repo"));
    assert.equal(await subjects(install, "repo"), "c\nb\na\n");
    await host(install, "git switch -q main; commit d; git switch -q topic", "repo");
    await inside(install, "echo other >d; git add d; git commit -qm other; ! git rebase main");
    await inside(install, "echo both >d; git add d; GIT_EDITOR=true git rebase --continue");
    assert.equal(await subjects(install, "repo"), "other\nc\nd\nb\na\n");
    assert.equal(await host(install, "git status -sb", "repo"), "## topic\n");
    await assertSound(install, "repo");
  });

  test("each side can pop what the other has stashed", async (install) => {
    await prepare(install, "repository repo; cd repo; echo host >a; git stash -qm host");
    const list = "git stash list --format=%s";
    await inside(install, "echo sandbox >a; git stash -qm sandbox", mounted("repo"));
    assert.equal(await host(install, list, "repo"), "On main: sandbox\nOn main: host\n");
    assert.equal(
      await host(install, "git stash pop -q; cat a; git restore a", "repo"),
      "sandbox\n",
    );
    assert.equal(await inside(install, "git stash pop -q; cat a"), "host\n");
    assert.equal(await host(install, list, "repo"), "");
    await assertSound(install, "repo", " M a\n");
  });

  test("`git gc`, on either side, loses no commit", async (install) => {
    await prepare(install, "repository repo; cd repo; git tag -am v1 v1; git gc -q; commit b");
    await inside(install, "commit c; git gc -q --prune=now; commit d", mounted("repo"));
    await assertSound(install, "repo");
    await host(install, "commit e; git gc -q --prune=now", "repo");
    await inside(install, "git fsck --full; commit f");
    assert.equal(await subjects(install, "repo", "v1.."), "f\ne\nd\nc\nb\n");
    await assertSound(install, "repo");
  });

  test("the user's identity, ignore rules and harmless settings come, and no credential", async (install) => {
    await prepare(
      install,
      "repository repo; mkdir -p .config/git; echo '*.swp' >.config/git/ignore; touch repo/a.swp",
      `[pull]\nrebase = true\n[credential]\nhelper = !echo password=secret
      [http]\nextraHeader = Authorization: secret\n[url "https://secret@app.test/"]\ninsteadOf = app:\n`,
    );
    for (const mode of ["review", "rw"]) {
      const flags = ["--mount", `repo:/workspace:${mode}`];
      const script = `git status --short; commit b; git log -1 --format='%an <%ae>'; git config pull.rebase`;
      assert.equal(await inside(install, script, flags), "Dev <dev@example.test>\ntrue\n");
      assert.doesNotMatch(await inside(install, "git config --list; env", flags), /secret/);
    }
  });

  for (const [source, folder] of [
    ["repo", "."],
    ["tree", "."],
    ["all", "repo"],
  ]) {
    for (const mode of ["ro", "review", "rw"]) {
      test(`no credential of git's settings comes with ${source} as ${mode}, nor a later one`, async (install) => {
        const repository = source === "all" ? "all/repo" : "repo";
        await prepare(install, source === "all" ? "mkdir all; repository all/repo" : WITH_WORKTREE);
        const look = `cd ${folder}; git log --format=%s; git remote -v; git config --list | grep planted || true`;
        assert.equal(await inside(install, look, mounted(source, mode)), "a\n");
        await host(install, "git remote add origin https://me:planted@app.test/a.git", repository);
        const remote =
          "origin\thttps://app.test/a.git (fetch)\norigin\thttps://app.test/a.git (push)\n";
        // A git folder that lies outside a read-only mount gets its overlay only at a start.
        if (source === "tree" && mode === "ro") await install.json("sleep", "c");
        assert.equal(await inside(install, look), `a\n${remote}`);
        await host(install, 'git config http.extraHeader "Authorization: planted"', repository);
        await host(install, "commit b", `${source}/${folder}`);
        assert.equal(await inside(install, look), `b\na\n${remote}`);
        const written = await install.result(`cd ${folder}; git branch other`, "-c", "c");
        assert.equal(written.exit_code === 0, mode !== "ro", written.stderr);
        assert.match(await host(install, "git remote get-url origin", repository), /me:planted/);
      });
    }
  }

  test("nor does a credential of a submodule with its own git folder, of a proxy or of a mail server", async (install) => {
    await prepare(
      install,
      `repository lib; repository repo; cd repo; git clone -q ../lib sub; git -c protocol.file.allow=always submodule -q add ../lib sub
      git -C sub config http.proxy me:planted@proxy.test:3128; git config sendemail.smtpPass planted`,
    );
    for (const mode of ["ro", "review", "rw"])
      assert.equal(
        await inside(install, "git -C sub log --format=%s; grep -r planted . || true", [
          "--mount",
          `repo:/workspace:${mode}`,
        ]),
        "a\n",
      );
  });

  test("protect_git = false shows git's settings as they are", async (install) => {
    await prepare(
      install,
      "repository repo; git -C repo remote add origin https://me:planted@app.test/a",
    );
    const flags = environment(install, mount("repo", "/workspace", "protect_git = false"));
    assert.match(await inside(install, "git remote -v", flags), /me:planted/);
  });

  test("what `protect` names is refused, beside git's guards", async (install) => {
    await prepare(install, "repository repo; cd repo; commit Makefile");
    const flags = environment(
      install,
      mount("repo", "/workspace", `${RW}\nprotect = ["Makefile"]`),
    );
    assert.deepEqual(denied(await install.result("echo >Makefile", ...flags)), [
      "/workspace/Makefile",
    ]);
    await inside(install, "commit b", flags);
    await assertSound(install, "repo");
  });
});

testAs(
  SELF.uid === 0 && SELF,
  "a root daemon leaves all of another user's repository theirs",
  async (install) => {
    await prepare(install, "repository repo; mkdir empty; chown -R 61235:61236 repo empty");
    const work = `git switch -qc team/topic; commit b; git tag v1; git config user.name Agent
      echo c >b; git stash -q; git gc -q; commit d`;
    await inside(install, work, ["--mount", "repo:/workspace:rw"]);
    await inside(install, "repository .", ["--mount", "empty:/workspace:rw"]);
    await inside(install, "commit e; mkdir f; echo g >f/g", mounted("repo", "review"));
    await install.json("apply", "c", "--branch", "agent");
    const log = "git --git-dir=.git log --format=%s";
    assert.equal(await host(install, `${log} agent~`, "repo"), "e\nd\nb\na\n");
    assert.equal(await host(install, log, "empty"), "a\n");
    assert.equal(await host(install, "find repo empty ! -uid 61235 -o ! -gid 61236"), "");
  },
);
