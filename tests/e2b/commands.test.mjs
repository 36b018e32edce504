import assert from "node:assert/strict";

import { environment, push, versioned } from "../e2e/support/bundles.mjs";
import { BUSYBOX, file, folder, importImage, link, tar } from "../e2e/support/images.mjs";
import { until } from "../e2e/support/install.mjs";
import { output, withCurrentSdk, withEachSdk } from "./support/sdk.mjs";

const BACKGROUND = { background: true };
const isRunning = async (sandbox, line) =>
  (await output(sandbox, `pgrep -cxf '${line}' || :`)) !== "0\n";

async function openTerminal(sandbox, options) {
  let screen = "";
  const onData = (bytes) => void (screen += Buffer.from(bytes));
  const handle = await sandbox.pty.create({ cols: 100, rows: 30, onData, ...options });
  return {
    handle,
    onData,
    type: (keys) => sandbox.pty.sendInput(handle.pid, Buffer.from(keys)),
    shows: (wanted) => until(`the terminal shows ${wanted}`, () => screen.includes(wanted)),
  };
}

withEachSdk("commands", (test) => {
  test("a command has its user, home, variables and streams", async (rig) => {
    const sandbox = await rig.create({ envs: { SHARED: "a b", OWN: "sandbox" } });
    assert.deepEqual(await sandbox.commands.run("pwd; whoami; echo é >&2"), {
      exitCode: 0,
      error: undefined,
      stdout: "/home/user\nuser\n",
      stderr: "é\n",
    });
    assert.equal(await output(sandbox, "pwd; id -u", { user: "root" }), "/root\n0\n");
    assert.equal(
      await output(sandbox, 'echo "$SHARED $OWN $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"', {
        envs: { OWN: "call" },
      }),
      `a b call true ${sandbox.sandboxId} base\n`,
    );
    await sandbox.commands.run("mkdir sub");
    for (const cwd of ["sub", "~/sub", "/home/user/sub"])
      assert.equal(await output(sandbox, "pwd", { cwd }), "/home/user/sub\n");
    assert.equal(await output(sandbox, "cat; echo ended"), "ended\n");

    const seen = { out: "", err: "" };
    const large = await sandbox.commands.run("seq 300000; seq 3 >&2", {
      onStdout: (text) => void (seen.out += text),
      onStderr: (text) => void (seen.err += text),
    });
    assert.equal(large.stdout, Array.from({ length: 300000 }, (_, i) => `${i + 1}\n`).join(""));
    assert.deepEqual(seen, { out: large.stdout, err: "1\n2\n3\n" });
  });

  test("a failure is the SDK's own error", async (rig) => {
    const { commands } = await rig.create();
    const failed = await rig.refused(
      commands.run("echo out; echo err >&2; exit 3"),
      "CommandExitError",
    );
    assert.deepEqual(
      [failed.exitCode, failed.error, failed.stdout, failed.stderr],
      [3, "exit status 3", "out\n", "err\n"],
    );
    assert.equal(
      (await rig.refused(commands.run("no-such-program"), "CommandExitError")).exitCode,
      127,
    );
    assert.equal(
      (await rig.refused(commands.run("kill -TERM $$"), "CommandExitError", /signal: terminated/))
        .exitCode,
      -1,
    );
    await rig.refused(
      commands.run("true", { cwd: "/nowhere", ...BACKGROUND }),
      "InvalidArgumentError",
      /nowhere/,
    );
    await rig.refused(
      commands.run("true", { user: "nobody" }),
      "AuthenticationError",
      /no user 'nobody'/,
    );
    await rig.refused(commands.run("echo \0"), "InvalidArgumentError", /NUL/);
    await rig.refused(commands.run("true", { envs: { "A=B": "c" } }), "InvalidArgumentError");
    await rig.refused(commands.run(`: ${"x".repeat(200_000)}`), "InvalidArgumentError", /128 KiB/);
    await rig.refused(commands.connect(99999), "NotFoundError", /99999/);
    await rig.refused(commands.sendStdin(99999, "x"), "NotFoundError");
    await rig.refused(commands.closeStdin(99999), "NotFoundError");
    assert.equal(await commands.kill(99999), false);
  });

  test("a command in the background is listed, fed, left, found again and killed", async (rig) => {
    const sandbox = await rig.create();
    const { commands } = sandbox;
    const cat = await commands.run("echo $$; cat", {
      ...BACKGROUND,
      stdin: true,
      envs: { A: "b" },
      cwd: "/tmp",
    });
    await until("it says its pid", () => cat.stdout === `${cat.pid}\n`);
    assert.deepEqual(await commands.list(), [
      {
        pid: cat.pid,
        cmd: "/bin/bash",
        args: ["-l", "-c", "echo $$; cat"],
        envs: { A: "b" },
        cwd: "/tmp",
      },
    ]);
    await cat.sendStdin("one\n");
    await until("it echoes", () => cat.stdout.endsWith("one\n"));
    await cat.disconnect();

    const [first, second] = [await commands.connect(cat.pid), await commands.connect(cat.pid)];
    const large = "x".repeat(2 << 20);
    await commands.sendStdin(cat.pid, large);
    await commands.closeStdin(cat.pid);
    for (const listener of [first, second]) assert.ok((await listener.wait()).stdout === large);
    assert.equal((await (await commands.connect(cat.pid)).wait()).exitCode, 0);

    const sleeper = await commands.run("setsid sleep 901 & sleep 902; :", BACKGROUND);
    await until(
      "both run",
      async () => (await isRunning(sandbox, "sleep 901")) && isRunning(sandbox, "sleep 902"),
    );
    await rig.refused(sleeper.sendStdin("x"), "SandboxError", /stdin: true/);
    await sleeper.closeStdin();
    assert.equal(await sleeper.kill(), true);
    assert.deepEqual(await commands.list(), []);
    assert.equal(
      (await rig.refused(sleeper.wait(), "CommandExitError", /signal: killed/)).exitCode,
      -1,
    );
    assert.equal(await isRunning(sandbox, "sleep 90."), false);
    assert.equal(await commands.kill(sleeper.pid), false);
  });

  test("a command lasts until its output is closed", async (rig) => {
    const sandbox = await rig.create();
    assert.equal(await output(sandbox, "exec > >(sleep 0.1; tee log); echo one"), "one\n");
    await sandbox.commands.run("sleep 908 &>/dev/null &");
    await rig.refused(
      sandbox.commands.run("setsid sleep 909 &", { timeoutMs: 300 }),
      "TimeoutError",
    );
    const holder = await sandbox.commands.run("sleep 909 & echo left", BACKGROUND);
    await until("it has left", () => holder.stdout);
    assert.equal(await holder.kill(), true);
    await rig.refused(holder.wait(), "CommandExitError", /signal: killed/);
    await until("both have gone", async () => !(await isRunning(sandbox, "sleep 909")));
    assert.ok(await isRunning(sandbox, "sleep 908"));
  });

  test("output that nobody heard waits for the next listener, or its loss is told", async (rig) => {
    const { commands } = await rig.create();
    const unheard = async (script) => {
      const handle = await commands.run(`read go; ${script}`, { ...BACKGROUND, stdin: true });
      await handle.disconnect();
      await until(
        "the server has seen that",
        () => rig.server.log().match(/e2bStart.*io_error/g)?.length > ended,
      );
      await commands.sendStdin(handle.pid, "\n");
      await until("it has ended", async () => (await commands.list()).length === 0);
      ended++;
      return (await commands.connect(handle.pid)).wait();
    };
    let ended = 0;
    const short = await unheard("echo out; echo err >&2");
    assert.deepEqual([short.stdout, short.stderr], ["out\n", "err\n"]);
    const long = await unheard("seq 200000");
    assert.match(long.stderr, /^carrel: output was dropped here/);
    assert.ok(long.stdout.endsWith("\n200000\n"));
  });

  test("a denial is told as it happens, and once", async (rig) => {
    const { commands } = await rig.create();
    const waiting = await commands.run("curl -s a.test; curl -s a.test; read go", {
      ...BACKGROUND,
      stdin: true,
    });
    await until("it is told", () => waiting.stderr);
    await waiting.sendStdin("\n");
    assert.match((await waiting.wait()).stderr, /^carrel: blocked: network a.test: [^\n]*\n$/);
  });

  test("a timeout ends the command, and a listener's own does not", async (rig) => {
    const sandbox = await rig.create();
    await rig.refused(sandbox.commands.run("sleep 903; :", { timeoutMs: 300 }), "TimeoutError");
    await until("it has gone", async () => !(await isRunning(sandbox, "sleep 903")));

    const lasting = await sandbox.commands.run("sleep 904", { ...BACKGROUND, timeoutMs: 0 });
    await lasting.disconnect();
    await rig.refused(
      (await sandbox.commands.connect(lasting.pid, { timeoutMs: 300 })).wait(),
      "TimeoutError",
    );
    assert.ok(await isRunning(sandbox, "sleep 904"));
  });

  test("a terminal is typed in, resized, found again and killed", async (rig) => {
    const sandbox = await rig.create();
    const { pty } = sandbox;
    const terminal = await openTerminal(sandbox, { cwd: "/tmp", envs: { WHO: "me" } });
    const { pid } = terminal.handle;
    await terminal.type('echo "$(stty size) $PWD $WHO $TERM"\n');
    await terminal.shows("30 100 /tmp me xterm-256color");
    await pty.resize(pid, { cols: 55, rows: 11 });
    await terminal.handle.disconnect();
    const again = await pty.connect(pid, { onData: terminal.onData });
    await terminal.type("stty size\n");
    await terminal.shows("11 55");
    await rig.refused(
      sandbox.commands.sendStdin(pid, "x"),
      "InvalidArgumentError",
      /pty.sendInput/,
    );
    await rig.refused(sandbox.commands.closeStdin(pid), "InvalidArgumentError", /Ctrl-D/);
    await terminal.type("exit 4\n");
    assert.equal((await rig.refused(again.wait(), "CommandExitError")).exitCode, 4);

    const other = await openTerminal(sandbox, { user: "root" });
    await other.type("echo uid=$(id -u)\n");
    await other.shows("uid=0");
    assert.equal(await pty.kill(other.handle.pid), true);
    assert.equal(await pty.kill(other.handle.pid), false);
    await rig.refused(pty.resize(pid, { cols: 1, rows: 1 }), "NotFoundError");
    await rig.refused(pty.sendInput(pid, Buffer.from("x")), "NotFoundError");
    await rig.refused(pty.connect(99999, { onData() {} }), "NotFoundError");
  });

  test("sudo gives root of the sandbox, and no more", async (rig) => {
    const sandbox = await rig.create();
    assert.equal(
      await output(
        sandbox,
        "cd /tmp; echo in | sudo -E -n A=b sh -c 'cat; id -u; pwd; echo $A $HOME $SUDO_USER; echo x >/etc/new'; cat /etc/new",
      ),
      "in\n0\n/tmp\nb /root user\nx\n",
    );
    assert.equal(
      await output(sandbox, "sudo -i pwd; sudo -u user id -u; sudo sudo id -u; sudo -v"),
      "/root\n1000\n0\n",
    );
    assert.equal(await output(sandbox, "umask 077; sudo sh -c umask"), "0077\n");
    if (rig.install.isRoot)
      assert.equal(
        await output(sandbox, "sudo useradd -u 1500 other; sudo -u other id -u"),
        "1500\n",
      );
    const capabilities = "grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status";
    assert.equal(
      await output(sandbox, `sudo ${capabilities}`),
      await output(sandbox, capabilities, { user: "root" }),
    );
    for (const [line, status, complaint] of [
      ["sudo sh -c 'exit 7'", 7, /^$/],
      ["sudo nothing", 127, /nothing: command not found/],
      ["sudo -g wheel id", 1, /no group 'wheel'/],
      ["sudo -b id", 1, /does not take '-b'/],
      ["sudo -u ghost id", 1, /no user 'ghost'/],
      ["sudo mount -t tmpfs none /mnt", 32, /denied/],
      ["sudo cat /proc/1/environ", 1, /denied/],
    ]) {
      const failed = await rig.refused(sandbox.commands.run(line), "CommandExitError");
      assert.equal(failed.exitCode, status, line);
      assert.match(failed.stderr, complaint);
    }

    const trapping =
      "sudo sh -c 'trap \"echo caught; exit\" TERM; touch /tmp/set; while :; do sleep 0.01; done'";
    assert.equal(
      await output(
        sandbox,
        `${trapping} & until [ -e /tmp/set ]; do sleep 0.01; done; kill $!; wait`,
      ),
      "caught\n",
    );
    const parent = await sandbox.commands.run("sudo setsid -w sleep 905; :", BACKGROUND);
    await until("it runs", () => isRunning(sandbox, "sleep 905"));
    await parent.kill();
    assert.equal(await isRunning(sandbox, "sleep 905"), false);

    assert.equal(await rig.install.output("sudo id -u", "-c", sandbox.sandboxId), "0\n");
  });
});

withCurrentSdk("commands", (test) => {
  test("input is streamed to a command and to a terminal", async (rig) => {
    const sandbox = await rig.create();
    const cat = await sandbox.commands.run("cat", { ...BACKGROUND, stdin: true });
    const input = sandbox.commands.streamInput(cat.pid);
    await input.send("one\n");
    await until("it is passed on before the stream ends", () => cat.stdout === "one\n");
    await input.send(Buffer.from("two\n"));
    await input.close();
    await cat.sendStdin("three\n");
    await cat.closeStdin();
    assert.equal((await cat.wait()).stdout, "one\ntwo\nthree\n");
    await rig.refused(sandbox.commands.streamInput(99999).close(), "NotFoundError");

    const terminal = await openTerminal(sandbox);
    const keys = sandbox.pty.streamInput(terminal.handle.pid);
    await keys.send("sudo sh -c 'echo $((6 * 7))-$(id -u); exec sleep 906'\n");
    await terminal.shows("42-0");
    await keys.send("\x03");
    await until("Ctrl-C reaches it", async () => !(await isRunning(sandbox, "sleep 906")));
    await keys.close();
  });

  test("a login shell keeps the bundles and sudo, whatever the image's profile does", async (rig) => {
    const profile =
      'PATH=/bin\nfor each in /etc/profile.d/*.sh; do [ ! -r "$each" ] || . "$each"; done\n';
    const entries = [
      folder("etc"),
      folder("etc/profile.d"),
      file("etc/profile", profile),
      link("bin/id", "busybox"),
    ];
    await importImage(rig.install, "tiny", tar(BUSYBOX, entries));
    await push(rig.install, versioned("app", "one"));
    await environment(rig.install, "tiny-app", 'image = "tiny"', 'bundles.app = "app"');
    assert.equal(await output(await rig.create("tiny-app"), "app-version; sudo id -u"), "one\n0\n");
  });

  test("a bundle that is missing is told of once, where errors go", async (rig) => {
    await push(rig.install, versioned("app", "one"));
    await environment(rig.install, "lacking", 'bundles.app = "app"');
    await rig.install.json("bundle", "rm", "app");
    const { commands } = await rig.create("lacking");
    assert.match(
      (await commands.run("true")).stderr,
      /^carrel: notice: tool_unavailable: The bundle 'app'.*\n$/,
    );
    assert.equal((await commands.run("true")).stderr, "");
  });
});
