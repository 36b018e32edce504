import assert from "node:assert/strict";
import fs from "node:fs";

import { denied, environment, mount } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asEachUser, assertRefused, SELF, testAs, until, watch } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";

const RW = 'mode = "rw"';
const REPOSITORY = `git init -q repo; echo a >repo/a; echo token >repo/.env; mkdir repo/keys; echo k >repo/keys/k
  mkdir -p ref/sub; echo r >ref/r`;
const read = (install, name) => fs.readFileSync(install.path(name), "utf8");
const mountedAs = (install, path, ...flags) =>
  install.output(`findmnt -no OPTIONS ${path} | tail -1 | cut -d, -f1`, ...flags);

asEachUser("mounts", (test) => {
  test("what is written belongs to the source's owner, and nothing else appears", async (install) => {
    await onHost(install, "mkdir empty");
    const flags = ["-c", "c", "--mount", "empty:/workspace:rw"];
    assert.equal(await install.output("ls -A", ...flags), "");
    assert.deepEqual(fs.readdirSync(install.path("empty")), []);
    await install.output("mkdir d; echo x >d/f; git init -q d; git -C d status", "-c", "c");
    const { uid, gid } = fs.statSync(install.path("empty/d/f"));
    assert.deepEqual([uid, gid], [install.user.uid, install.user.gid]);
    await install.run(["stop"]);
    assert.equal(await install.output("cat d/f", "-c", "c"), "x\n");
    await install.json("reset", "c");
    for (const { text } of await install.json("notices", "c"))
      assert.match(text, /Mounted .* still there/);
    assert.match(
      (await (await connect(install, flags.slice(2))).call("bash", { command: "true" })).text,
      /new and empty.*Mounted .* still there/,
    );
    await install.json("rm", "c");
    assert.deepEqual(fs.readdirSync(install.path("empty")), ["d"]);
  });

  test("a single file can be mounted, and written through every door", async (install) => {
    await onHost(install, "echo one >'a b:c'; echo fixed >fixed");
    const mcp = await connect(install, [
      "--mount",
      "a b:c:/etc/new/file:rw",
      "--mount",
      "fixed:/fixed",
    ]);
    await mcp.call("edit_file", { path: "/etc/new/file", old_text: "one", new_text: "two" });
    assert.deepEqual(denied(await mcp.bash("echo three >>/etc/new/file; echo x >/fixed")), [
      "/fixed",
    ]);
    assert.equal(read(install, "a b:c"), "two\nthree\n");
    assert.match(
      (await mcp.call("write_file", { path: "/fixed", content: "" })).text,
      /blocked: path \/fixed/,
    );
    assert.equal(read(install, "fixed"), "fixed\n");
  });

  test("each way to change a read-only mount is refused and recorded", async (install) => {
    await onHost(install, REPOSITORY);
    const flags = ["-c", "c", "--mount", "ref:/ref"];
    for (const [script, target] of [
      ["touch /ref/x", "/ref/x"],
      ["cd /ref/sub; echo >>../r", "/ref/r"],
      ["mkdir /ref/d", "/ref/d"],
      ["rm -f /ref/r", "/ref/r"],
      ["rmdir /ref/sub", "/ref/sub"],
      ["mv /ref/r /ref/s", "/ref/r"],
      ["chmod +x /ref/r", "/ref/r"],
      ["ln -s a /ref/l", "/ref/l"],
      ["mkfifo /ref/f", "/ref/f"],
      ["ln -s /ref/new link; echo >link", "/ref/new"],
      ["exec 3</ref; echo >/dev/fd/3/y", "/ref/y"],
      ["python3 -c 'import os; os.truncate(\"/ref/r\", 0)'", "/ref/r"],
      ['node -e \'require("fs").writeFile("/ref/n", "", () => {})\'', "/ref/n"],
    ]) {
      const result = await install.result(`(${script}) 2>/dev/null; true`, ...flags);
      assert.deepEqual([script, result.exit_code, denied(result)], [script, 0, [target]]);
    }
    assert.deepEqual(denied(await install.result("touch /ref/x", ...flags, "--user", "root")), [
      "/ref/x",
    ]);
    assert.equal(await mountedAs(install, "/ref", ...flags), "ro\n");
    assert.equal(await onHost(install, "find ref | sort; cat ref/r"), "ref\nref/r\nref/sub\nr\n");
  });

  test("ordinary errors, and questions, are no denials", async (install) => {
    await onHost(install, `${REPOSITORY}; mkfifo ref/pipe`);
    const flags = environment(install, mount("ref", "/ref"), mount("repo", "/workspace", RW));
    const script = `test -w /ref; test -w /ref/r; mkdir -p /ref/sub /ref/sub/.. .git/hooks; rm -f /ref/absent; cat /ref/absent
      touch /ref/absent/x; mv /ref/absent /ref/r; : <>/ref/pipe; cp -r /ref /tmp; flock /ref true
      touch shut; chmod 0 shut; cat shut; echo >shut; touch /etc/x; : >/dev/tcp/127.0.0.1/9
      python3 -c 'import socket; socket.getfqdn("0.0.0.0")'; echo done`;
    const result = await install.result(script, ...flags, "--fail-on-denial");
    assert.deepEqual([result.stdout, result.denials], ["done\n", []]);
  });

  test("a protected path cannot be reached another way", async (install) => {
    await onHost(install, REPOSITORY);
    const before = await onHost(install, "cat repo/.git/config; ls repo/.git/hooks");
    // Without git's own guards, so that `protect` alone must hold.
    const keys = `${RW}\nprotect_git = false\nprotect = [".git/hooks", ".git/config"]`;
    const flags = ["-c", "c", ...environment(install, mount("repo", "/workspace", keys))];
    for (const script of [
      "echo x >.git/hooks/pre-commit",
      "git config core.pager x",
      "mv .git old",
      "mv .git/hooks .git/old",
      "ln -sf .git/config link; echo x >>link",
      "echo x >new; mv -f new .git/config",
    ]) {
      const result = await install.result(script, ...flags);
      assert.notEqual(result.exit_code, 0, script);
      assert.match(denied(result).join(), /^\/workspace\/\.git\/(hooks|config)/, script);
    }
    assert.notEqual((await install.bash("ln .git/config hard", ...flags)).status, 0);
    assert.equal(await onHost(install, "cat repo/.git/config; ls repo/.git/hooks"), before);
    for (const path of [".git/hooks", ".git/config"])
      assert.equal(await mountedAs(install, path, ...flags), "ro\n");

    // The host's git replaces the file, which takes our mount with it.
    await onHost(install, "git -C repo config user.name Host");
    assert.equal(await mountedAs(install, ".git/config", ...flags), "ro\n");
    const waiting = install.start([
      "exec",
      ...flags,
      "--json",
      "--",
      "bash",
      "-c",
      "touch up; read; ln .git/config .git/hard; echo x >>.git/config",
    ]);
    await until("it runs", () => fs.existsSync(install.path("repo/up")));
    await onHost(install, "git -C repo config user.name Again");
    waiting.child.stdin.end("\n");
    assert.deepEqual(denied(JSON.parse((await waiting.ended).stdout)), ["/workspace/.git/config"]);
    assert.ok(!fs.existsSync(install.path("repo/.git/hard")));
  });

  test("a source that the host replaces is followed, and one that is gone is told", async (install) => {
    await onHost(install, `${REPOSITORY}; echo one >file`);
    const flags = [
      "-c",
      "c",
      "--mount",
      "file:/file:rw",
      "--mount",
      "ref:/ref",
      "--mount",
      "repo:/repo:rw",
    ];
    await install.output("true", ...flags);
    await onHost(install, "sed -i s/one/two/ file; rm -r ref; mkdir ref; echo new >ref/r");
    const live = await install.result("cat /file /ref/r; echo three >/file", ...flags);
    assert.deepEqual(
      [live.stdout, live.generation, read(install, "file")],
      ["two\nnew\n", 1, "three\n"],
    );
    await onHost(install, "mv repo old; mkdir repo");
    const restarted = await install.result("ls -A /repo", ...flags);
    assert.equal(restarted.stdout, "");
    assert.match(restarted.notices[0].text, /source of a mount was replaced/);
    await onHost(install, "rm file");
    assertRefused(
      await install.bash("true", "-c", "c"),
      125,
      "invalid_environment",
      /No such file/,
    );
  });

  test("nothing stays of a request whose second mount fails", async (install) => {
    await onHost(install, REPOSITORY);
    await install.output("true", "-c", "c");
    assertRefused(
      await install.bash("true", "-c", "c", "--mount", "ref:/a", "--mount", "ref/r:/workspace"),
      125,
      "invalid_request",
    );
    assert.equal(await install.output("ls -A /a", "-c", "c"), "");
  });

  test("a protected path cannot be made, nor changed where it is a link", async (install) => {
    await onHost(
      install,
      "mkdir -p project/real; ln -s real project/linked; ln -s /tmp project/out; touch project/real/f",
    );
    const flags = environment(
      install,
      mount("project", "/workspace", `${RW}\nprotect = [".envrc", "a/b", "linked", "out"]`),
    );
    await install.output("touch /tmp/free", ...flags);
    for (const script of [
      "echo x >.envrc",
      "echo x >/proc/self/cwd/.envrc",
      "ln -s /tmp a",
      "mkdir -p t/b && mv t a",
      "mkdir -p a/b",
      "rm linked",
      "echo x >real/f",
    ]) {
      const result = await install.result(script, ...flags);
      assert.deepEqual([script, result.exit_code, result.denials.length], [script, 1, 1]);
    }
    const copy = await install.run(["cp", ...flags, install.write(".envrc", ""), "c:/workspace/"]);
    assertRefused(copy, 1, "forbidden", /blocked: path \/workspace\/\.envrc/);
    assert.equal(
      await onHost(install, "ls -A project project/a"),
      "project:\na\nlinked\nout\nreal\nt\n\nproject/a:\n",
    );
  });

  test("what is hidden cannot be read, and trying is a quiet denial", async (install) => {
    await onHost(install, REPOSITORY);
    const flags = environment(
      install,
      mount("repo", "/workspace", `${RW}\nhide = [".env", "keys", "absent"]`),
    );
    for (const user of ["user", "root"]) {
      const script =
        "cat .env keys/k absent; ln -s /workspace/.env /tmp/l; cat /tmp/l; grep -r token --exclude-dir=.git --exclude-dir=keys; true";
      const result = await install.result(script, ...flags, "--user", user);
      assert.deepEqual(
        [result.stdout, denied(result)],
        ["", ["/workspace/.env quiet", "/workspace/keys/k quiet"]],
      );
    }
    const plain = await install.bash("cat .env 2>&-; true", ...flags, "--fail-on-denial");
    assert.deepEqual([plain.status, plain.stderr], [0, ""]);
    const mcp = await connect(install, flags);
    for (const [tool, more] of [["read_file"], ["write_file", { content: "" }]])
      assert.match((await mcp.call(tool, { path: ".env", ...more })).text, /^forbidden.*`hide`/ms);
    await install.output("true", "-c", "c", ...flags);
    assertRefused(await install.run(["cp", "c:/workspace/.env", "out"]), 1, "forbidden");
    assert.equal(read(install, "repo/.env"), "token\n");
  });

  test("the environment's file is protected, and Carrel's state is hidden", async (install) => {
    const flags = environment(install, mount(".", "/workspace", RW));
    const result = await install.result(
      "echo >>env.toml; ls home; test -e home/daemon.sock || touch other",
      ...flags,
    );
    assert.deepEqual(
      [result.exit_code, denied(result)],
      [0, ["/workspace/env.toml", "/workspace/home quiet"]],
    );
    assert.ok(fs.existsSync(install.path("other")));
    assert.match(
      (await install.run(["env", "check", flags[1]])).stderr,
      /^carrel: warning: .*Carrel's own state/m,
    );
    assertRefused(await install.bash("true", "--mount", "home:/state"), 125, "unenforceable");
  });

  test("--mount reaches a live sandbox, and a changed file waits for the next", async (install) => {
    await onHost(install, REPOSITORY);
    await install.output("sleep 600 >/dev/null &", "-c", "c", ...environment(install));
    assert.equal(
      await install.output("cat /ref/r; pgrep -c sleep", "-c", "c", "--mount", "ref:/ref"),
      "r\n1\n",
    );
    const changed = await install.result(
      "ls /repo",
      "-c",
      "c",
      ...environment(install, mount("repo", "/repo")),
    );
    assert.deepEqual(
      [changed.exit_code, changed.notices.map(({ reason }) => reason)],
      [2, ["stale_tools"]],
    );
    const mcp = await connect(install, ["-c", "c"]);
    const targets = async () =>
      (await mcp.call("workspace_status")).structuredContent.boundary.mounts.map(
        ({ target }) => target,
      );
    assert.deepEqual(await targets(), ["/ref"]);
    await install.json("sleep", "c");
    assert.equal(await install.output("cat /repo/a /ref/r", "-c", "c"), "a\nr\n");
    assert.deepEqual(await targets(), ["/repo", "/ref"]);

    const replaced = await install.result("touch /ref/x", "-c", "c", "--mount", "ref:/ref:rw");
    assert.deepEqual([replaced.exit_code, replaced.notices[0].reason], [0, "sandbox_restarted"]);
    await install.json("fork", "c", "copy");
    assert.equal(await install.output("ls /ref/x", "-c", "copy"), "/ref/x\n");
  });

  test("a revision that hides or protects a path ends the processes that could reach it", async (install) => {
    await onHost(install, REPOSITORY);
    for (const mode of ["rw", "review"]) {
      const revision = (guards) =>
        environment(install, mount("repo", "/workspace", `mode = "${mode}"\n${guards}`));
      await install.output("cd keys; sleep 900 &>/dev/null &", "-c", mode, ...revision(""));
      const guarded = revision('hide = ["keys/k"]\nprotect = ["a"]');
      const script = "pgrep sleep; cat keys/k; echo b >>a; cat a";
      const { stdout, notices } = await install.result(script, "-c", mode, ...guarded);
      assert.deepEqual(
        [stdout, notices.map(({ reason }) => reason)],
        ["a\n", ["sandbox_restarted"]],
      );
      assert.match(notices[0].text, /protects or hides more paths/);
    }
  });

  test("a bad mount is refused, and leaves nothing", async (install) => {
    await onHost(install, `${REPOSITORY}; ln -s ../ref repo/out; mkfifo pipe`);
    for (const [mounts, code, pattern] of [
      [["absent:/a"], "invalid_environment", /absent': No such file/],
      [["pipe:/a"], "invalid_environment", /socket, pipe or device/],
      [["ref:/a", "repo:/a/b"], "invalid_request", /overlap/],
      [["ref:/a", "repo:/a/"], "invalid_request", /overlap/],
      [["ref:a"], "invalid_request", /not an absolute path/],
      [["ref"], "invalid_request", /SOURCE:TARGET/],
      [["ref:/a:wr"], "invalid_request", /ro, rw or review/],
      [["ref:/"], "invalid_request", /own \/proc/],
      [["ref/r:/workspace"], "invalid_request", /is a folder in the sandbox/],
      [["repo:/a:rw", "repo/out:/b"], "invalid_environment", /link .* the sandbox can change/],
    ]) {
      const flags = mounts.flatMap((each) => ["--mount", each]);
      assertRefused(await install.bash("true", "-c", "c", ...flags), 125, code, pattern);
    }
    assertRefused(await install.run(["mcp", "--mount", "absent:/a"]), 1, "invalid_environment");
    assert.deepEqual(await install.json("ls"), []);
  });
});

testAs(
  SELF.uid === 0 && SELF,
  "a root daemon writes as whoever owns the source",
  async (install) => {
    await onHost(install, "git init -q repo; chown -R 61235:61236 repo; chmod 700 repo");
    await install.output("touch new; git status", "--mount", "repo:/workspace:rw");
    const { uid, gid } = fs.statSync(install.path("repo/new"));
    assert.deepEqual([uid, gid], [61235, 61236]);
  },
);

testAs(
  SELF.uid === 0 ? SELF : null,
  "a source that hangs holds up no other mount",
  async (install) => {
    await onHost(install, "mkdir hung fine; echo here >fine/f");
    // Nobody answers for this FUSE file system. Only this test's programs get its mount namespace.
    const script = `exec 3<>/dev/fuse && mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung hung &&
    echo mounted && exec cat`;
    const holder = watch(install.spawn(["unshare", "--mount", "sh", "-c", script]));
    try {
      await holder.printed("mounted");
      const prefix = [
        "nsenter",
        `--mount=/proc/${holder.child.pid}/ns/mnt`,
        `--wd=${install.folder}`,
      ];
      install.user = { ...SELF, prefix };
      await install.output("true");
      const tasks = `/proc/${(await install.json("status")).pid}/task`;
      const waiting = install.bash("true", ...environment(install, mount("hung", "/workspace")));
      await until("the daemon waits for the source", () =>
        fs
          .readdirSync(tasks)
          .some((id) => fs.readFileSync(`${tasks}/${id}/wchan`, "utf8").includes("fuse")),
      );
      assert.equal(await install.output("cat f", "--mount", "fine:/workspace"), "here\n");
      holder.child.kill();
      assertRefused(await waiting, 125, "invalid_environment", /hung/);
    } finally {
      holder.child.kill();
      install.user = SELF;
    }
  },
);
