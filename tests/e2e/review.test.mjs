// Review mounts: what the sandbox sees, and diff, apply and discard.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";

import { environment, mount } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import {
  asEachUser,
  asOrdinaryUser,
  assertRefused,
  cannotRun,
  ORDINARY,
  SELF,
  testAs,
  until,
} from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import {
  carrel,
  changes,
  described,
  inRepo,
  inSandbox,
  makeCopy,
  makeFolder,
  makeRepository,
  REVIEW,
  tree,
  workTree,
} from "./support/review.mjs";
import { assertError, serve } from "./support/server.mjs";

const testAsRoot = (name, body) => testAs(SELF.uid === 0 ? SELF : null, name, body);
const ESCAPE = "\x1b";

/** The commands that a message quotes in backticks. */
const remedies = (text) => [...text.matchAll(/`(carrel [^`]+)`/g)].map(([, command]) => command);

/** Asserts that a command is refused, and that the host and the changes are as they were. */
async function refusedWhole(install, args, code, pattern) {
  const before = [tree(install), await changes(install)];
  const result = await install.run(args);
  assert.notEqual(result.status, 0, result.stdout);
  assertRefused(result, result.status, code, pattern);
  assert.deepEqual([tree(install), await changes(install)], before);
  return result;
}

asEachUser("a review mount", (test) => {
  test("shows the folder as it is, and never writes it", async (install) => {
    await makeRepository(install);
    await inRepo(install, "echo wip >wip; echo log >x.log; echo 21 >>a");
    const before = tree(install);
    assert.equal(
      await inSandbox(install, "cat wip x.log; git status --short"),
      "wip\nlog\n M a\n?? wip\n",
    );
    assert.deepEqual(await changes(install), []);
    await inSandbox(
      install,
      "git commit -qam next; git gc -q; git clean -qfdx; chmod 700 lib; echo x >.git/hooks/new",
    );
    await carrel(install, "stop");
    assert.equal(await inSandbox(install, "git log --format=%s; ls"), "next\nfirst\na\nlib\nsrc\n");
    assert.equal(await inSandbox(install, "rm -rf .git *; ls -A"), ".gitignore\n");
    assert.deepEqual(tree(install), before);
    await carrel(install, "discard", "c");
    assert.equal(await inSandbox(install, "git status --short"), " M a\n?? wip\n");
    assert.deepEqual(tree(install), before);
  });

  test("lets folders be renamed, with no fallback to a copy", async (install) => {
    await makeRepository(install, "mkdir empty; chmod 750 src/deep; ln -s x src/link");
    const script = `git mv src source
      python3 -IS -c 'import os; os.rename("lib", "empty"); os.rename("source/deep", "empty/deep")'
      mkdir src; echo new >src/new`;
    await makeCopy(install, script);
    await inSandbox(install, script);
    await carrel(install, "apply", "c");
    assert.deepEqual(workTree(install), workTree(install, "copy"));
    assert.deepEqual(await changes(install), []);
  });

  test("applies folders and files that their owner cannot write", async (install) => {
    await makeFolder(install, "mkdir old; echo 1 >old/f; chmod 444 old/f; chmod 555 old");
    const script = `mkdir -p new/sub; echo 2 >new/sub/f; chmod 400 new/sub/f; chmod 555 new/sub new
      chmod u+w old; rm -f old/f; echo 3 >old/g; chmod u-w old`;
    await makeCopy(install, script);
    await inSandbox(install, script);
    await carrel(install, "apply", "c");
    assert.deepEqual(tree(install), tree(install, "copy"));
  });
});

asOrdinaryUser("a review mount's view", (test) => {
  test("has the host's later edits, where the sandbox has made none", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "cat a lib/l src/deep/y; test ! -e later; echo ours >src/x");
    await inRepo(
      install,
      "seq 2 >new; mv new a; echo later >later; rm -r lib; echo theirs >src/x; echo z >>src/deep/y",
    );
    assert.equal(
      await inSandbox(install, "cat a later src/x src/deep/y; test ! -e lib; ls"),
      "1\n2\nlater\nours\ny\nz\na\nlater\nsrc\n",
    );
    assert.deepEqual(await changes(install), ["modified src/x"]);
  });

  test("is dropped without a conversation, and what changed is listed", async (install) => {
    await makeRepository(install);
    const before = tree(install);
    const { status, stderr } = await install.bash(
      "rm lib/l; touch {1..30} $'\\e[2J'; exit 3",
      ...REVIEW,
    );
    assert.equal(status, 3);
    assert.match(stderr, /dropped.*-c.*1 deleted, 31 added\n.*deleted +lib\/l\n.*and 12 more\n/s);
    assert.ok(!stderr.includes(ESCAPE));
    assert.equal((await install.bash("cat lib/l", ...REVIEW)).stderr, "");
    assert.deepEqual([tree(install), await install.json("ls")], [before, []]);
  });

  test("lacks what is hidden, which no change can show or delete", async (install) => {
    await makeRepository(install);
    await inRepo(install, "echo token >.env; mkdir keys; echo token >keys/k; echo token >src/key");
    const hiding = 'mode = "review"\nhide = [".env", "keys", "src/key"]';
    const flags = ["-c", "c", ...environment(install, mount("repo", "/workspace", hiding))];
    const script = "cat .env keys/k; mv src source; cat source/key; rm -rf .env *; echo new >new";
    assert.doesNotMatch((await install.bash(script, ...flags)).stdout, /token/);
    assert.doesNotMatch((await carrel(install, "diff", "c")).stdout, /token/);
    await carrel(install, "apply", "c", "--branch", "agent");
    assert.equal(await inRepo(install, "git ls-tree -r --name-only agent"), ".gitignore\nnew\n");
    await carrel(install, "apply", "c");
    assert.equal(
      await inRepo(install, "cat .env keys/k src/key new"),
      "token\n".repeat(3) + "new\n",
    );
  });

  test("keeps a file hidden that the host replaces or makes while a process reads it", async (install) => {
    await makeRepository(install);
    await inRepo(install, "echo token >.env");
    for (const hidden of ['".env"', '".env", "late"']) {
      const hiding = mount("repo", "/workspace", `mode = "review"\nhide = [${hidden}]`);
      const flags = ["-c", `c${hidden.length}`, ...environment(install, hiding)];
      const reading = "while :; do cat .env late >>~/read; echo >>~/rounds; done &>/dev/null &";
      await install.output(reading, ...flags);
      await inRepo(
        install,
        `sed -i s/token/other/ .env; ${hidden.includes("late") ? "echo token >late" : ""}`,
      );
      const later =
        "rm -f ~/rounds; until [ $(cat ~/rounds 2>&- | wc -l) -gt 2 ]; do :; done; cat ~/read";
      assert.equal(await install.output(later, ...flags), "");
    }
  });

  test("is refused for a file, and for a folder that holds the state", async (install) => {
    install.write("file", "");
    for (const [source, code] of [
      ["file", "invalid_environment"],
      [".", "unenforceable"],
    ]) {
      const result = await install.bash("true", "--mount", `${source}:/m:review`);
      assertRefused(result, 125, code);
    }
    await install.output("true", "-c", "c");
    for (const command of ["diff", "apply", "discard", "undo"])
      assertRefused(await install.run([command, "c"]), 1, "conflict", /no review mount/);
  });
});

const ODD_FILES = String.raw`printf 'a\0b' >binary; echo run >tool; echo old >plain; chmod +x plain
  ln -s a link; ln -s a was-link; echo f >was-file; : >was-empty; echo old >$'old\xff'
  printf 'one\r\ntwo\r\n' >dos; printf 'no end' >open; echo old >'with space'`;
const ODD_CHANGES = String.raw`printf 'c\0\377' >>binary; printf '\0' >new-binary; chmod +x tool; chmod -x plain
  ln -sfn src link; rm was-link was-file was-empty; echo f >was-link; ln -s a was-file; : >empty
  echo new >>$'old\xff'; printf 'three\r\n' >>dos; printf ' yet' >>open; echo new >>'with space'
  for name in $'new\xfe' $'line\nbreak' $'t\tab' 'q"uo\te' ünï ./-dash ' edge ' $'\e]0;title\a' $'\xc2\x9b2J'; do
    echo text >"$name"
  done
  printf '\e[2Jwiped\n\302\2332J\nover\rwritten\n' >escapes; printf 'caf\351\n' >latin
  printf '%s\n' '-- a/a' '++ b/a' 'diff --git a/a b/a' >lookalike
  rm -r lib a; echo file >lib; mkdir a; echo inner >a/inner; mv src/deep src/moved`;

asOrdinaryUser("diff", (test) => {
  test("prints a patch that git takes, and apply does the same", async (install) => {
    await makeRepository(install, ODD_FILES);
    await makeCopy(install, ODD_CHANGES);
    await inSandbox(install, ODD_CHANGES);
    await onHost(
      install,
      "cp -a repo patched; carrel diff c >patch; git -C patched apply ../patch",
    );
    assert.deepEqual(workTree(install, "patched"), workTree(install, "copy"));
    await carrel(install, "apply", "c", "--branch", "agent");
    await onHost(install, "git clone -qb agent repo cloned");
    assert.deepEqual(workTree(install, "cloned"), workTree(install, "copy"));
    await carrel(install, "apply", "c");
    assert.deepEqual(workTree(install), workTree(install, "copy"));
    assert.equal((await carrel(install, "diff", "c")).stdout, "");
  });

  test("passes on no escape sequence, and is in colour on a terminal", async (install) => {
    await makeRepository(install, ODD_FILES);
    await inSandbox(install, ODD_CHANGES);
    const controls = /[^\P{Cc}\n\t]/u;
    const plain = (text) => text.replaceAll("\r\n", "\n");
    const screen = await onHost(install, "script -qec 'carrel diff c' /dev/null");
    assert.ok(screen.includes(`${ESCAPE}[32m+\\x1b[2Jwiped${ESCAPE}[m`), screen);
    assert.match(screen, /b\/ünï/);
    assert.doesNotMatch(plain(screen).replace(/\p{Cc}\[(1|3[126])?m/gu, ""), controls);
    for (const args of [
      ["diff"],
      ["diff", "--stat"],
      ["apply", "--branch", "b"],
      ["diff", "--json"],
      ["discard"],
    ]) {
      const { stdout, stderr } = await carrel(install, ...args, "c");
      assert.doesNotMatch(plain(stdout + stderr), controls, args.join(" "));
    }
  });

  test("does without the user's git settings if they cannot be read", async (install) => {
    await makeRepository(install);
    fs.mkdirSync(install.path("shut"), 0);
    install.env.HOME = install.path("shut");
    await inSandbox(install, "touch new x.log");
    assert.deepEqual(await changes(install), ["added new", "added x.log ignored"]);
  });

  test("lists changes by mount and path, and only counts ignored files", async (install) => {
    await makeRepository(install);
    await onHost(install, "mkdir other");
    await install.output(
      `sed -i s/^2$/two/ a; rm lib/l; echo new >src/new; mkdir node_modules; echo hidden >node_modules/m
      touch src/x; cp src/deep/y /tmp; mv /tmp/y src/deep; touch gone; rm gone; echo o >/other/a`,
      ...["-c", "c", ...REVIEW, "--mount", "other:/other:review"],
    );
    const plain = { ignored: false, sensitive: false, mount: "/workspace" };
    assert.deepEqual(await install.json("diff", "c"), [
      { ...plain, path: "a", change: "added", mount: "/other" },
      { ...plain, path: "a", change: "modified" },
      { ...plain, path: "lib/l", change: "deleted" },
      { ...plain, path: "node_modules/m", change: "added", ignored: true },
      { ...plain, path: "src/new", change: "added" },
    ]);
    const { stdout, stderr } = await carrel(install, "diff", "c");
    assert.doesNotMatch(stdout, /hidden/);
    assert.match(stderr, /ignored.*1 in node_modules/);
    assert.match(
      (await carrel(install, "diff", "c", "--stat")).stdout,
      /modified \/workspace\/a +\+1 -1\n.*1 deleted, 1 modified, 2 added, besides 1 ignored\n$/s,
    );
    assert.deepEqual(described(await install.json("diff", "c", "src/", "/workspace/lib")), [
      "added src/new",
      "deleted lib/l",
    ]);
    await refusedWhole(install, ["apply", "c", "a"], "invalid_request", /several mounts/);
    for (const path of ["absent", "../other/../etc", ".git", "sr"])
      await refusedWhole(install, ["apply", "c", "src", path], "not_found");
    await carrel(install, "apply", "c");
    assert.equal(await onHost(install, "cat other/a repo/src/new"), "o\nnew\n");
  });
});

asOrdinaryUser("apply", (test) => {
  test("merges what both sides changed, where that is clean", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "sed -i s/^2$/two/ a; chmod +x src/x; echo same >same; rm lib/l");
    await inRepo(install, "sed -i s/^19$/nineteen/ a; echo z >>src/x; echo same >same; rm lib/l");
    assert.doesNotMatch((await carrel(install, "diff", "c")).stdout, /nineteen|^-z/m);
    await carrel(install, "apply", "c");
    const check = "grep '[a-z]' a; test -x src/x; cat src/x same; ls lib";
    assert.equal(await inRepo(install, check), "two\nnineteen\nx\nz\nsame\n");
    assert.equal(await inSandbox(install, check), "two\nnineteen\nx\nz\nsame\n");
    assert.deepEqual(await changes(install), []);
  });

  test("names each conflict, and changes nothing", async (install) => {
    await makeRepository(install, "printf '\\0' >binary; ln -s a link");
    await inSandbox(
      install,
      `echo ours | tee a both src/x >>binary; rm lib/l; ln -sfn lib link; echo fine >fine
      setsid sleep 600 >/dev/null 2>&1 &`,
    );
    await inRepo(install, "echo theirs | tee a both lib/l >>binary; rm src/x; ln -sfn src link");
    const named = /'a', 'binary', 'both', 'lib\/l', 'link', 'src\/x', and that cannot/;
    await refusedWhole(install, ["apply", "c"], "conflict", named);
    assert.equal(await inSandbox(install, "pgrep -c sleep"), "1\n");
    await carrel(install, "apply", "c", "--force");
    assert.equal(
      await inRepo(install, "cat a both src/x fine; readlink link; ls lib"),
      "ours\nours\nours\nfine\nlib\n",
    );
  });

  for (const [kind, name] of [
    ["an awkward name", `"it's a \\$file"`],
    ["a name like an option", "./--force"],
    ["a name that is not UTF-8", "$'caf\\xe9'"],
  ]) {
    test(`prints remedies that work, for a conflict in ${kind}`, async (install) => {
      await makeRepository(install, `echo base >${name}`);
      for (const [index, wanted] of ["theirs\n", "ours\n", "theirs\n"].entries()) {
        await inRepo(install, `echo base >${name}`);
        await inSandbox(install, `echo ours >${name}; echo ${index} >fine`);
        await inRepo(install, `echo theirs >${name}`);
        const { stderr } = await install.run(["apply", "c"]);
        await onHost(install, remedies(stderr)[index]);
        if (index < 2) await carrel(install, "apply", "c");
        assert.equal(await inRepo(install, `cat ${name}`), wanted);
      }
      assert.equal(await inRepo(install, `cat fine; git show NAME:${name}`), "1\nours\n");
    });
  }

  test("keeps a file that the host added to a folder that the sandbox removed", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "rm -r src lib; echo file >lib");
    await inRepo(install, "echo theirs | tee src/deep/new >lib/new");
    await refusedWhole(install, ["apply", "c"], "conflict", /'lib'/);
    await carrel(install, "apply", "c", "src");
    assert.equal(await inRepo(install, "find src -type f"), "src/deep/new\n");
  });

  test("leaves ignored and sensitive files until they are named", async (install) => {
    await makeRepository(install, "git config core.hooksPath tools/hooks");
    await inRepo(install, "echo old >old.log");
    const sensitive = [
      ".claude/settings.json",
      ".envrc",
      ".husky/pre-commit",
      ".vscode/tasks.json",
      "absolute",
      "setuid",
      "src/.envrc",
      "src/up",
      "tools/hooks/pre-push",
    ];
    await inSandbox(
      install,
      `mkdir -p .claude .husky .vscode tools/hooks node_modules; ln -s /etc absolute; ln -s ../.. src/up
      touch ${sensitive.filter((path) => !/absolute|up$/.test(path)).join(" ")} node_modules/m
      chmod u+s setuid; ln -s ../a src/inner; rm old.log`,
    );
    const ignored = ["added node_modules/m ignored", "deleted old.log ignored"];
    const left = [...sensitive.map((path) => `added ${path} sensitive`), ...ignored].sort();
    const { stderr } = await carrel(install, "apply", "c");
    assert.deepEqual(await changes(install), left);
    assert.equal(
      await inRepo(install, "git status --short --ignored"),
      "?? src/inner\n!! old.log\n",
    );
    assert.match(stderr, /left.*ignores.*2 in node_modules old\.log/);
    // A folder around a sensitive file does not name that file.
    assert.deepEqual((await install.json("apply", "c", ".", "src")).applied, []);
    await onHost(install, stderr.match(/carrel apply c .*/)[0]);
    assert.deepEqual(await changes(install), ignored);
    await carrel(install, "apply", "c", "node_modules", "old.log");
    await inRepo(install, "test -e .envrc; test -e node_modules/m; test ! -e old.log");
    assert.deepEqual(await changes(install), []);
  });

  test("shows a tracked file's change, whatever the sandbox's ignore rules say", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo '*' | tee -a .gitignore >>.git/info/exclude; rm a; echo >src/x");
    assert.deepEqual(await changes(install), [
      "deleted a",
      "modified .gitignore",
      "modified src/x",
    ]);
  });

  test("copies nothing under any .git", async (install) => {
    await makeRepository(install);
    const before = tree(install, "repo/.git");
    await inSandbox(
      install,
      `echo x >.git/hooks/pre-commit; git config core.pager x; git commit -qm more --allow-empty
      git init -q nested; echo n >nested/n; echo 'gitdir: x' >src/.git; mkdir lib/.GIT; touch lib/.GIT/config`,
    );
    for (const path of [".git/hooks/pre-commit", "nested/.git", "src/.git"])
      await refusedWhole(install, ["apply", "c", "--force", path], "not_found");
    assert.match((await carrel(install, "apply", "c")).stderr, /commits were not copied/);
    assert.deepEqual(tree(install, "repo/.git"), before);
    assert.equal(await inRepo(install, "find . -iname .git; cat nested/n"), "./.git\nn\n");
  });

  test("never writes through a link", async (install) => {
    await onHost(install, "mkdir outside; echo kept | tee outside/x outside/l >outside/f");
    await makeRepository(
      install,
      "ln -s ../outside out; ln -s ../outside/f file; ln ../outside/f hard",
    );
    const before = tree(install, "outside");
    await inSandbox(
      install,
      `rm out file; mkdir out; echo ours | tee out/x file hard src/x >src/new; rm lib/l
      rm a; ln -s ${install.path("outside/f")} a`,
    );
    await inRepo(install, "rm -r src lib; ln -s ../outside src; ln -s ../outside lib");
    await refusedWhole(install, ["apply", "c"], "conflict", /'src/);
    await carrel(install, "apply", "c", "out/x");
    await carrel(install, "apply", "c", "--force", ".", "a");
    await inSandbox(install, "rm a; echo ours >a");
    await carrel(install, "apply", "c");
    assert.equal(await inRepo(install, "cat a out/x file hard src/x"), "ours\n".repeat(5));
    assert.deepEqual(tree(install, "outside"), before);
  });

  test("takes empty folders, and refuses pipes and sockets", async (install) => {
    await makeFolder(install, "mkdir was-empty emptied; touch emptied/f");
    await inSandbox(
      install,
      `rmdir was-empty; rm emptied/f; mkdir -p new/empty; mkfifo pipe
      python3 -IS -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'`,
    );
    assert.match((await carrel(install, "diff", "c")).stderr, /cannot show that 'pipe'/);
    await refusedWhole(install, ["apply", "c", "--branch", "b"], "invalid_request", /no git/);
    for (const path of ["pipe", "socket"])
      await refusedWhole(install, ["apply", "c", "new", path], "invalid_request");
    await carrel(install, "apply", "c");
    assert.deepEqual(Object.keys(tree(install)), ["emptied", "new", "new/empty"]);
  });

  test("is refused while the sandbox is busy, as is discard", async (install) => {
    await makeRepository(install);
    const script = "echo new >new; echo begun; read";
    const busy = install.start(["exec", "-c", "c", ...REVIEW, "--", "bash", "-c", script]);
    await busy.printed("begun");
    for (const command of ["apply", "discard"])
      await refusedWhole(install, [command, "c"], "conflict", /busy/);
    busy.child.stdin.end("\n");
    assert.equal((await busy.ended).status, 0);
    assert.deepEqual(described((await install.json("apply", "c")).applied), ["added new"]);
  });

  test("is refused when the source has moved, until it is back", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo new >new");
    const before = tree(install);
    await onHost(install, "mv repo moved");
    for (const args of [["diff"], ["apply"], ["apply", "--branch", "b"]])
      assertRefused(await install.run([...args, "c"]), 1, "conflict", /has moved or is gone/);
    assertRefused(await install.run(["rm", "c"]), 1, "unapplied_changes");
    await onHost(install, "mkdir other; ln -s other repo");
    assertRefused(await install.run(["apply", "c"]), 1, "conflict", /has moved or is gone/);
    assert.deepEqual([tree(install, "moved"), tree(install, "other")], [before, {}]);
    await onHost(install, "rm repo; mv moved repo; carrel apply c; test -e repo/new");
    await inSandbox(install, "echo more >new");
    await onHost(install, "mv repo moved; carrel discard c; carrel rm c");
  });
});

asOrdinaryUser("a part of the changes", (test) => {
  const FILES = "find . -name .git -prune -o -type f ! -name .gitignore -print | sort | xargs";

  test("is applied or discarded, and the rest stays", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo ours | tee a src/x src/new >src2; rm lib/l");
    assert.deepEqual(described((await install.json("apply", "c", "src")).applied), [
      "added src/new",
      "modified src/x",
    ]);
    assert.deepEqual(described(await install.json("discard", "c", "a", "lib/l")), [
      "deleted lib/l",
      "modified a",
    ]);
    assert.deepEqual(await changes(install), ["added src2"]);
    assert.equal(await inRepo(install, "git status --short"), " M src/x\n?? src/new\n");
    await inRepo(install, "echo later >src/x");
    assert.equal(await inSandbox(install, "head -qn1 a lib/l src/x src2"), "1\nl\nlater\nours\n");
  });

  for (const [kind, script, added] of [
    ["deleted", "rm -r src", ""],
    ["replaced", "rm -r src; mkdir src; echo new >src/new", " ./src/new"],
  ]) {
    test(`may lie inside a ${kind} folder`, async (install) => {
      await makeRepository(install, "echo z >src/deep/z");
      await inSandbox(install, script);
      await carrel(install, "discard", "c", "src/deep/y");
      assert.equal(await inSandbox(install, FILES), `./a ./lib/l ./src/deep/y${added}\n`);
      await carrel(install, "apply", "c", "src/deep/z");
      assert.equal(await inRepo(install, FILES), "./a ./lib/l ./src/deep/y ./src/x\n");
      assert.deepEqual(await changes(install), [...(added && ["added src/new"]), "deleted src/x"]);
      await carrel(install, "apply", "c");
      for (const side of [inRepo, inSandbox])
        assert.equal(await side(install, FILES), `./a ./lib/l ./src/deep/y${added}\n`);
    });
  }

  test("may be a new file in a replaced folder", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "rm -r src; mkdir src; echo new >src/new");
    await carrel(install, "apply", "c", "src/new");
    assert.equal(await inSandbox(install, FILES), "./a ./lib/l ./src/new\n");
    assert.deepEqual(await changes(install), ["deleted src/deep/y", "deleted src/x"]);
    await carrel(install, "discard", "c", "src");
    assert.equal(await inSandbox(install, FILES), "./a ./lib/l ./src/deep/y ./src/new ./src/x\n");
  });

  test("may lie where a file and a folder have changed places", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "rm -r a src; mkdir a; touch a/1 a/2 src");
    await refusedWhole(install, ["discard", "c", "src/x"], "conflict", /folder 'src'/);
    await carrel(install, "discard", "c", "src");
    await carrel(install, "apply", "c", "a/1");
    assert.equal(await inRepo(install, FILES), "./a/1 ./lib/l ./src/deep/y ./src/x\n");
    assert.equal(await inSandbox(install, FILES), "./a/1 ./a/2 ./lib/l ./src/deep/y ./src/x\n");
    assert.deepEqual(await changes(install), ["added a/2"]);
  });
});

const TWO_COMMITS_AND_MORE = `git switch -qc topic; echo 1 >one; git add one; git commit -qm one
  git mv src source; git commit -qm two; echo loose >loose; echo log >x.log; rm lib/l`;

asOrdinaryUser("apply --branch", (test) => {
  for (const [kind, prepare] of [
    ["a repository", ":"],
    ["a linked worktree", "mv repo main; git -C main worktree add -qb linked ../repo"],
  ]) {
    test(`brings the commits and one more, in ${kind}`, async (install) => {
      await makeRepository(install);
      await onHost(install, prepare);
      await inSandbox(install, `${TWO_COMMITS_AND_MORE}; git gc -q`);
      await inRepo(install, "echo staged >staged; git add staged");
      const state = async () => [workTree(install), await inRepo(install, "git status -sb")];
      const before = await state();
      const { commit } = await install.json("apply", "c", "--branch", "agent/fix");
      assert.deepEqual(await state(), before);
      assert.equal(await inRepo(install, "git rev-parse agent/fix"), `${commit}\n`);
      assert.equal(
        await inRepo(
          install,
          `git fsck --strict; git branch --list topic; git log --format=%s agent/fix~
          git show --format= --name-status agent/fix`,
        ),
        "two\none\nfirst\nD\tlib/l\nA\tloose\n",
      );
      await carrel(install, "rm", "c");
    });
  }

  test("adds no empty commit, and refuses what it cannot do", async (install) => {
    await makeRepository(install);
    const branch = (name, ...more) => ["apply", "c", "--branch", name, ...more];
    await inSandbox(install, "true");
    await refusedWhole(install, branch("agent"), "conflict", /no changes/);
    const head = await inSandbox(install, "echo >a; git commit -qam one; git rev-parse HEAD");
    await refusedWhole(install, branch("main"), "conflict", /already/);
    for (const name of ["../../hooks/x", "a b", "HEAD", ""])
      await refusedWhole(install, branch(name), "invalid_request");
    await refusedWhole(install, branch("agent", "a"), "invalid_request");
    assert.equal((await install.json(...branch("agent"))).commit, head.trim());
  });
});

asOrdinaryUser("changes that are not applied", (test) => {
  test("stop rm and reset, unless forced", async (install) => {
    await makeRepository(install);
    const before = tree(install);
    await inSandbox(install, "echo new >new");
    await inSandbox(install, "echo log >x.log", "ignored");
    await inSandbox(install, "git commit -qm only --allow-empty", "commits");
    for (const args of [
      ["reset", "c"],
      ["rm", "ignored", "c"],
      ["rm", "commits"],
    ])
      await refusedWhole(install, args, "unapplied_changes", /--force/);
    await carrel(install, "rm", "ignored");
    await carrel(install, "rm", "--force", "commits");
    await carrel(install, "reset", "--force", "c");
    assert.equal(await inSandbox(install, "git status --short"), "");
    assert.deepEqual(tree(install), before);
  });

  test("are asked about on a terminal", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo new >new");
    const answer = (word) => install.host(`echo ${word} | script -qec 'carrel rm c' /dev/null`);
    assert.match((await answer("no")).stdout, /1 added.*delete them\?/s);
    assert.deepEqual(await changes(install), ["added new"]);
    assert.equal((await answer("yes")).status, 0);
    assert.deepEqual(await install.json("ls"), []);
  });

  test("outlive the timer that resets", async (install) => {
    await makeRepository(install);
    const flags = [...environment(install, '[lifetime]\nreset_after = "100ms"'), ...REVIEW];
    const becomes = (id, state) =>
      until(`${id} is ${state}`, async () => (await install.json("show", id)).state === state);
    await install.output("echo new >new", "-c", "c", ...flags);
    await install.output("true", "-c", "unchanged", ...flags);
    await becomes("unchanged", "empty");
    await becomes("c", "asleep");
    await carrel(install, "stop");
    assert.deepEqual(await changes(install), ["added new"]);
    await carrel(install, "apply", "c");
    await becomes("c", "empty");
  });
});

asOrdinaryUser("snapshots and forks", (test) => {
  test("cover a review mount", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "sed -i s/^2$/two/ a; rm -r lib src; mkdir src; echo 1 >new");
    const saved = await changes(install);
    assert.deepEqual((await install.json("snapshot", "create", "c", "first")).left_out, []);
    await inSandbox(install, "echo 2 >new");
    await carrel(install, "snapshot", "create", "c", "second");
    await inSandbox(install, "echo 3 >>new; rm -rf .git a");
    await carrel(install, "fork", "c", "fork", "--snapshot", "second");
    assert.equal(await inSandbox(install, "cat new; ls src; echo 4 >>a", "fork"), "2\n");
    await carrel(install, "snapshot", "rm", "c", "second");
    await carrel(install, "snapshot", "restore", "c", "first");
    assert.deepEqual(await changes(install), saved);
    assert.equal(await inSandbox(install, "cat new; ls src; tail -1 a"), "1\n20\n");
    await inRepo(install, "sed -i s/^19$/nineteen/ a");
    await carrel(install, "apply", "c");
    assert.equal(await inRepo(install, "grep '[a-z]' a; ls"), "two\nnineteen\na\nnew\nsrc\n");
  });

  test("make three forks, three diffs and one apply", async (install) => {
    await makeRepository(install);
    await inSandbox(install, "echo shared >new");
    await carrel(install, "sleep", "c");
    for (const id of ["one", "two", "three"]) {
      await carrel(install, "fork", "c", id);
      await inSandbox(install, `echo ${id} >>new; touch ${id}`, id);
      assert.deepEqual(await changes(install, id), ["added new", `added ${id}`]);
    }
    assert.equal(await inSandbox(install, "cat new"), "shared\n");
    await carrel(install, "rm", "--force", "c");
    await carrel(install, "apply", "two");
    assert.equal(await inRepo(install, "cat new; git status -s"), "shared\ntwo\n?? new\n?? two\n");
    assertRefused(await install.run(["apply", "one"]), 1, "conflict", /'new'/);
  });

  for (const [kind, prepare, copy] of [
    ["a further snapshot", "carrel snapshot create c", "carrel snapshot create c"],
    ["a fork of a sleeping conversation", "carrel sleep c", "carrel fork c d"],
    ["a fork of a snapshot", "carrel snapshot create c s", "carrel fork c d --snapshot s"],
  ]) {
    test(`share their files, for ${kind}`, async (install) => {
      await makeFolder(install, ":");
      await inSandbox(install, "head -c 4M /dev/urandom >large");
      // The kernel's work folders cannot be read, and hold nothing.
      const used = async () => parseInt((await install.host("du -sk home/sandboxes")).stdout);
      await onHost(install, prepare);
      const before = await used();
      await onHost(install, copy);
      const grown = (await used()) - before;
      assert.ok(grown < 1024, `it took ${grown} KiB`);
    });
  }

  test("say that an rw mount is left out", async (install) => {
    await onHost(install, "mkdir repo written");
    await install.output("true", "-c", "c", ...REVIEW, "--mount", "written:/written:rw");
    for (const args of [
      ["snapshot", "create", "c", "s"],
      ["snapshot", "restore", "c", "s"],
      ["fork", "c", "d"],
    ])
      assert.match((await carrel(install, ...args)).stderr, /'\/written' is left out/);
    assert.deepEqual((await install.json("fork", "c", "e")).left_out, ["/written"]);
  });
});

asOrdinaryUser("review through the other frontends", (test) => {
  test("over MCP, the model sees its changes and cannot apply them", async (install) => {
    await makeRepository(install);
    install.env.HOME = install.folder;
    assert.equal((await (await connect(install)).tools()).workspace_changes, undefined);
    const before = tree(install);
    const mcp = await connect(install, ["-c", "c", ...REVIEW]);
    const tools = await mcp.tools();
    assert.equal(tools.workspace_changes.annotations.readOnlyHint, true);
    assert.doesNotMatch(Object.keys(tools).join(), /apply|discard|undo/);
    await mcp.call("write_file", { path: "new", content: "written\n" });
    await mcp.call("edit_file", { path: "src/x", old_text: "x", new_text: "edited" });
    await mcp.bash("rm lib/l; echo unseen >x.log");
    const { text } = await mcp.call("workspace_changes");
    assert.match(text, /^1 deleted, 1 modified, 1 added, besides 1 ignored.*\+written.*\+edited/s);
    assert.doesNotMatch(text, /unseen/);
    assert.doesNotMatch((await mcp.call("workspace_changes", { paths: ["src"] })).text, /written/);
    assert.equal((await mcp.call("workspace_changes", { paths: ["/etc"] })).isError, true);
    assert.deepEqual(tree(install), before);
    await carrel(install, "discard", "c", "new");
    assert.match((await mcp.call("bash", { command: "true" })).text, /user discarded.*new/);
  });

  test("over HTTP, only an admin's token applies", async (install) => {
    await makeRepository(install);
    const { admin, as } = await serve(install);
    await admin.ok("PUT", "/v1/environments/review", {
      mounts: [{ source: install.path("repo"), target: "/workspace", mode: "review" }],
    });
    const member = await as();
    const c = await member.conversation("c", { environment: "review" });
    await member.exec(c, "echo ours | tee a one >two");
    const listed = async (query = "") =>
      described((await member.ok("GET", `${c}/changes${query}`)).changes);
    assert.deepEqual(await listed(), ["added one", "added two", "modified a"]);
    assert.deepEqual(await listed("?path=one"), ["added one"]);
    const patch = await member.call("GET", `${c}/changes/patch`);
    assert.match(patch.headers.get("content-type"), /^text\/x-diff/);
    install.write("patch", patch.bytes);
    await inRepo(install, "git apply --check ../patch; echo theirs >a");

    const before = tree(install);
    const apply = (client, body) => client.call("POST", `${c}/changes/apply`, body);
    for (const body of [{ force: true }, { branch: "b" }])
      assert.equal((await apply(member, body)).status, 403);
    assert.equal(
      (await (await as("--grant", "read_file")).call("GET", `${c}/changes`)).status,
      403,
    );
    assertError(await apply(await as("--admin", "--tenant", "other"), {}), 404, "not_found");
    assertError(await apply(admin, { force: false }), 409, "conflict", /'a'/);
    assertError(await apply(admin, { paths: "one" }), 400, "invalid_request");
    assertError(await member.call("POST", `${c}/changes/undo`), 404, "not_found", /no turn/);
    assertError(await member.call("DELETE", c), 409, "unapplied_changes");
    assertError(await member.call("POST", `${c}/reset`, {}), 409, "unapplied_changes");
    assert.deepEqual(tree(install), before);

    await member.ok("POST", `${c}/changes/discard`, { paths: ["a"] });
    assert.deepEqual(described((await apply(admin, { paths: ["one"] })).body.applied), [
      "added one",
    ]);
    assert.deepEqual(await listed(), ["added two"]);
    assert.match((await apply(admin, { branch: "b" })).body.commit, /^[0-9a-f]{40}$/);
    assert.equal(await inRepo(install, "cat a one; git show b:two"), "theirs\nours\nours\n");
    await member.exec(c, "touch three");
    await member.ok("DELETE", `${c}?force=true`);
  });
});

/** Mounts a tmpfs on a new folder until the test ends. Returns whether that worked. */
function mountSmallDisk(install, folder, size) {
  fs.mkdirSync(folder);
  install.cleanUps.push(() => spawnSync("umount", ["--lazy", folder]));
  return (
    spawnSync("mount", ["-t", "tmpfs", "-o", `size=${size},mode=700`, "none", folder]).status === 0
  );
}

testAsRoot("an apply that fills the source's disk changes nothing", async (install, t) => {
  if (!mountSmallDisk(install, install.path("repo"), "8m"))
    return cannotRun(t, "it needs to mount a tmpfs");
  await inRepo(install, "echo old | tee a >gone; head -c 6M /dev/zero >ballast");
  await inSandbox(install, "echo new >a; rm gone; head -c 4M /dev/urandom >large; echo new >z");
  await refusedWhole(install, ["apply", "c"], "io_error", /No space left|disk is full/i);
  await inRepo(install, "rm ballast");
  await carrel(install, "apply", "c");
  assert.equal(await inRepo(install, "ls -A; cat a"), "a\nlarge\nz\nnew\n");
});

testAsRoot("changes that fill the state's disk can be seen and dropped", async (install, t) => {
  await carrel(install, "ls");
  await carrel(install, "stop");
  const sandboxes = `${install.home}/sandboxes`;
  fs.rmSync(sandboxes, { recursive: true });
  if (!mountSmallDisk(install, sandboxes, "1g")) return cannotRun(t, "it needs to mount a tmpfs");
  await makeRepository(install);
  const before = tree(install);
  await inSandbox(install, "true");
  const { blocks, bfree, bsize } = fs.statfsSync(sandboxes);
  await onHost(install, `mount -o remount,size=${(blocks - bfree) * bsize + 2 ** 22} ${sandboxes}`);
  const filled = await install.bash("echo new >a; cat /dev/zero >large", "-c", "c", ...REVIEW);
  assert.match(filled.stderr, /No space left/);
  assert.deepEqual(await changes(install), ["added large", "modified a"]);
  await carrel(install, "discard", "c", "large");
  assert.deepEqual(tree(install), before);
  await carrel(install, "apply", "c");
  assert.equal(await inRepo(install, "cat a"), "new\n");
});

testAsRoot("what root's daemon applies belongs to the source's owner", async (install) => {
  const { uid, gid } = ORDINARY;
  await makeRepository(install);
  await onHost(install, `chmod 755 .; chown -R ${uid}:${gid} repo`);
  await inSandbox(install, `${TWO_COMMITS_AND_MORE}; echo >>a; ln -s a link; mkdir -p new/empty`);
  await install.output("echo root >by-root", "-c", "c", "--user", "root");
  const strangers = `find . ! -uid ${uid} -o ! -gid ${gid}`;
  await carrel(install, "apply", "c", "--branch", "agent/fix");
  assert.equal(await inRepo(install, strangers), "");
  await carrel(install, "apply", "c");
  assert.equal(await inRepo(install, `${strangers}; cat by-root source/x`), "root\nx\n");
  await inRepo(install, `${ORDINARY.prefix.join(" ")} git fsck --strict`);
});
