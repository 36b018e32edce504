import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";

import { asOrdinaryUser, assertRefused, until } from "./support/install.mjs";
import { daemonPid, openFiles, peakKibibytes } from "./support/processes.mjs";

const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

asOrdinaryUser("exec", (test) => {
  test("runs as the user, in the workspace, with what the flags say", async (install) => {
    const who = 'echo "$(id -un) $(id -u) $HOME $PWD $LANG $(umask) $A"';
    assert.equal(await install.output(who), "user 1000 /home/user /workspace C.UTF-8 0022 \n");
    assert.equal(
      await install.output(who, "--user", "root", "--cwd", "/etc", "--env", "A=x= $y"),
      "root 0 /root /etc C.UTF-8 0022 x= $y\n",
    );
    const words = ["", "--json", "a b", "$(id)", "--", "\n"];
    const echoed = await install.run(["exec", "--", "printf", "[%s]", ...words]);
    assert.equal(echoed.stdout, words.map((word) => `[${word}]`).join(""));
    assert.equal((await install.run(["exec", "echo", "-t", "--json"])).stdout, "-t --json\n");
  });

  test("exits with the contract's statuses", async (install) => {
    assert.equal((await install.bash("exit 42")).status, 42);
    assertRefused(await install.run(["exec", "--", "no-such-program"]), 127, "not_found");
    assertRefused(await install.run(["exec", "--", "/etc/passwd"]), 126, "forbidden");
    assertRefused(await install.bash("true", "--cwd", "/nowhere"), 125, "not_found", /\/nowhere/);
    assertRefused(await install.run(["exec"]), 125, "invalid_request");
    assertRefused(await install.run(["exce"]), 2, "invalid_request", /'exec'/);
    assert.doesNotMatch((await install.run(["fork", "a"])).stderr, /'rm'/);
    assertRefused(
      await install.bash("true", "-c", "--json"),
      125,
      "invalid_request",
      /needs a value/,
    );
    const long = await install.host(
      "carrel exec -- sh -c 'head -c 900000 /dev/zero >&2; kill $$' 2>&1 | tail -n 1",
    );
    assert.equal(long.stdout, "carrel: the command was ended by SIGTERM\n");
    assertRefused(await install.run(["ls", "--jsno"]), 2, "invalid_request", /--json/);
  });

  test("--json prints one result, or one error", async (install) => {
    const { duration_ms, ...result } = await install.result("echo out; echo err >&2; exit 3");
    assert.equal(typeof duration_ms, "number");
    assert.deepEqual(result, {
      exit_code: 3,
      signal: null,
      timed_out: false,
      oom_killed: false,
      killed_because: null,
      stdout: "out\n",
      stderr: "err\n",
      truncated: false,
      generation: 1,
      denials: [],
      unlisted_denials: 0,
      denials_observed: true,
      notices: [],
    });
    const long = await install.result("seq 1000000");
    assert.ok(long.truncated && long.stdout.length <= 2 ** 20);
    assert.match(long.stdout, /^1\n2\n.*left out.*\n1000000\n$/s);
    for (const flag of ["--timeout=x", "--nonsense", "--environment=nothing"]) {
      const { error } = await install.result("true", flag);
      assert.deepEqual(Object.keys(error), ["code", "message", "hint", "retryable"]);
    }
  });

  for (const [mode, setting] of [
    ["handing pipes over", "1"],
    ["in frames alone", "0"],
  ]) {
    test(`streams byte for byte, ${mode}`, async (install) => {
      install.env.CARREL_PASS_DESCRIPTORS = setting;
      const input = randomBytes(20e6);
      const echoed = await install.run(["exec", "-c", "c", "--", "tee", "data"], { input });
      assert.equal(digest(echoed.bytes), digest(input));
      const both = "carrel exec -c c -- sh -c 'cat data & cat data >/dev/stderr; wait'";
      const sums = await install.host(`${both} 2>>err | sha256sum; sha256sum <err`);
      assert.equal(sums.stdout, `${digest(input)}  -\n`.repeat(2));
    });

    test(`a reader that stops slows the command and grows nothing, ${mode}`, async (install) => {
      install.env.CARREL_PASS_DESCRIPTORS = setting;
      await install.output("head -c 4000000 /dev/zero", "-c", "c");
      const daemon = await daemonPid(install);
      const before = peakKibibytes(daemon);
      const cli = install.spawn(install.argv(["exec", "-c", "c", "--", "yes"]));
      let read = 0;
      cli.stdout.on("data", (chunk) => (read += chunk.length) > 1e6 && cli.stdout.pause());
      let written = 0;
      await until("yes has stopped writing", async () => {
        const last = written;
        const io = await install.bash("grep wchar /proc/$(pgrep -x yes)/io", "-c", "c");
        written = Number(io.stdout.split(" ")[1]);
        return read > 1e6 && written === last;
      });
      assert.ok(written < 8e6, `yes wrote ${written} bytes`);
      assert.ok(peakKibibytes(daemon) - before < 32_000);
      const pipe = await install.output("readlink /proc/$(pgrep -x yes)/fd/1", "-c", "c");
      assert.equal(openFiles(cli.pid).includes(pipe.trim()), setting === "1");
    });

    test(`a background child lives on and may keep printing, ${mode}`, async (install) => {
      install.env.CARREL_PASS_DESCRIPTORS = setting;
      const child = "until [ -e go ]; do sleep 0.01; done; seq 500000 && touch survived";
      const output = await install.output(`(${child}) & head -c 3000000 /dev/zero`, "-c", "c");
      assert.equal(output.length, 3e6);
      await install.output("touch go; until [ -e survived ]; do sleep 0.01; done", "-c", "c");
    });
  }

  for (const [signal, status] of [
    ["SIGINT", 130],
    ["SIGTERM", 143],
    ["SIGKILL", "SIGKILL"],
  ]) {
    test(`a caller that gets ${signal} ends the command and its descendants`, async (install) => {
      const script = "(setsid sleep 600 &); sleep 600 & echo up; wait";
      const running = install.start(["exec", "-c", "c", "--", "bash", "-c", script]);
      await running.printed("up");
      running.child.kill(signal);
      assert.equal((await running.ended).status, status);
      await until(
        "no sleep is left",
        async () => (await install.bash("pgrep sleep", "-c", "c")).status === 1,
      );
    });
  }

  test("output that cannot be delivered is never success", async (install) => {
    const closed = await install.host("carrel exec -- yes | head -n 1; echo ${PIPESTATUS[0]}");
    assert.deepEqual([closed.stdout, closed.stderr], ["y\n141\n", ""]);
    assertRefused(await install.host("carrel exec -- echo lost >/dev/full"), 125, "io_error");
    assert.equal((await install.host("carrel exec -- echo lost >&-")).status, 125);
    assert.equal((await install.host("carrel exec -- cat <.")).status, 125);
  });

  test("--fail-on-denial sees a refused connection that the program swallowed", async (install) => {
    // The guard makes sure that the attempt can only meet the sandbox's own empty routing table.
    const guard = '[ "$(tail -n +3 /proc/net/dev | grep -vc " lo:")" = 0 ] || exit 99;';
    for (const attempt of [
      ": >/dev/tcp/192.0.2.1/80",
      ": >/dev/tcp/2001:db8::1/80",
      "getent hosts name.invalid",
    ]) {
      const result = await install.bash(
        `${guard} (${attempt}) 2>/dev/null; true`,
        "--fail-on-denial",
      );
      assert.equal(result.status, 123, attempt);
      assert.match(result.stderr, /^carrel: blocked: network/);
    }
    const local = "(: >/dev/tcp/localhost/9) 2>/dev/null; getent ahosts localhost carrel";
    await install.output(local, "--fail-on-denial");
  });

  test("a workspace that was deleted comes back empty", async (install) => {
    await install.output("rm -r /workspace", "-c", "c", "--user", "root");
    assert.equal(await install.output("touch a && ls", "-c", "c"), "a\n");
  });

  test("git, gcc, make, python3, node and an offline npm install work", async (install) => {
    const script = String.raw`set -e
      printf '#include <stdio.h>\nint main(void) { puts("c"); }\n' >app.c
      make -s app && ./app
      git init -q repo && cd repo && cp ../app.c . && git add . && git commit -qm first 2>/dev/null
      git clone -q . ../clone && git -C ../clone log --format=%s && cd ..
      python3 -c 'import ssl, sqlite3, pty, os; os.openpty(); print("python")'
      mkdir dep site && echo 'module.exports = "npm"' >dep/index.js
      echo '{"name":"dep","version":"1.0.0"}' >dep/package.json
      (cd dep && npm pack --silent >/dev/null)
      cd site && npm init -y >/dev/null && npm install --offline --silent ../dep/dep-1.0.0.tgz
      node -e 'const server = require("http").createServer((_, out) => out.end(require("dep")));
        server.listen(80, "127.0.0.1", async () => {
          console.log(await (await fetch("http://127.0.0.1/")).text());
          process.exit();
        })'
      echo awk | awk '{ print }'`;
    for (const user of ["user", "root"]) {
      assert.equal(await install.output(script, "--user", user), "c\nfirst\npython\nnpm\nawk\n");
    }
  });

  test("every command has help with an example", async (install) => {
    assert.match((await install.run(["--version"])).stdout, /^carrel \d+\.\d+\.\d+\n$/);
    const overview = (await install.run(["help"])).stdout;
    const names = [...overview.matchAll(/^ {2}(\w+(?: \w+)?) {2}/gm)].map((m) => m[1]);
    assert.equal(names.length, 77);
    for (const name of names) {
      const help = await install.run([...name.split(" "), "--help"]);
      assert.match(help.stdout, new RegExp(`Usage: carrel ${name} .*Example.*carrel ${name}`, "s"));
    }
    assert.equal(fs.existsSync(install.home), false);
  });
});
