// What only a provider on another machine has: refusals, broken links and leftovers.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";

import { mount } from "./support/boundary.mjs";
import { environment, push, versioned } from "./support/bundles.mjs";
import { importImage, rootOf } from "./support/images.mjs";
import { assertRefused, Install, IS_LONG, testAs, until } from "./support/install.mjs";
import { daemonPid } from "./support/processes.mjs";
import { otherMachine, ROOT } from "./support/providers.mjs";

const reasonsOf = ({ notices }) => notices.map(({ reason }) => reason);
const logOf = (install) => fs.readFileSync(install.path("home/daemon.log"), "utf8");

function test(name, body) {
  testAs(ROOT, name, async (install) => {
    const machine = await otherMachine(install);
    await body(install, machine, await environment(install, "e", machine.setting()));
  });
}

async function assertNothingWasMade(install) {
  assert.deepEqual(
    [await install.json("ls"), install.stored("disks"), (await install.json("status")).sandboxes],
    [[], [], 0],
  );
}

describe("the ssh provider", { concurrency: 2 }, () => {
  test("what it cannot do is refused before the machine is contacted", async (install, machine, on) => {
    await importImage(install, "tiny", rootOf("1"));
    const file = (...lines) => ["-e", install.write("other.toml", lines.join("\n"))];
    for (const [flags, complaint] of [
      [() => file(machine.setting(), mount(".", "/data")), /mounts/],
      [() => [...on, "--mount", ".:/data"], /mounts/],
      [() => file(machine.setting(), 'image = "tiny"'), /images/],
      [() => file(machine.setting(), 'limits.disk = "1GiB"'), /limits.disk/],
    ])
      assertRefused(
        await install.bash("true", "-c", "c", ...flags()),
        125,
        "unenforceable",
        complaint,
      );
    for (const tools of ["", '[tools.client.ask]\ndescription = "Ask."'])
      assertRefused(
        await install.bash("true", ...file('provider = "other"', tools)),
        125,
        "unknown_provider",
        /other.toml:1/,
      );
    assert.match(
      (await install.run(["env", "check", "e"])).stdout,
      /runs on +worker@127.0.0.1, through ssh.*\n +has .*network rules.*\n +lacks .*mounts/,
    );
    assert.equal(machine.connections, 0);
    await assertNothingWasMade(install);

    await install.output("true", ...on, "-c", "c");
    for (const command of [
      ["fork", "c", "d"],
      ["snapshot", "create", "c"],
      ["image", "commit", "c", "mine"],
    ])
      assertRefused(await install.run(command), 1, "unenforceable", /snapshots, forks and commits/);
  });

  test("a machine that cannot be had says why, and nothing runs here", async (install, machine, on) => {
    const refused = async (code, complaint, flags = on) =>
      assertRefused(await install.bash("true", ...flags, "-c", "c"), 125, code, complaint);
    machine.isDown = true;
    await refused(
      "provider_unavailable",
      /the provider 'other' \(worker@127.0.0.1\): the connection ended: .*Connection/,
    );
    machine.isDown = false;
    const stranger = await environment(
      install,
      "stranger",
      machine.setting(machine.options(machine.newKey("wrong"))),
    );
    await refused("provider_unavailable", /Permission denied.*\n.*needs a key/, stranger);

    const forced = (script) => {
      fs.writeFileSync(machine.path("login"), script);
      machine.configure(`ForceCommand . ${machine.path("login")}`);
    };
    forced(
      "uname() { echo Linux riscv64; }; command=${SSH_ORIGINAL_COMMAND#*\\'}; eval \"${command%\\'}\"",
    );
    await refused("unenforceable", /it is 'Linux riscv64'/);
    forced("echo This account is not available. >&2");
    await refused("provider_unavailable", /not available/);
    forced("yes");
    await refused("provider_unavailable", /printed more than 64 KiB/);
    forced('ulimit -f 100; eval "$SSH_ORIGINAL_COMMAND"');
    await refused("provider_unavailable", /could not be put there/);
    machine.configure();
    const limited = await environment(
      install,
      "limited",
      machine.setting(),
      'limits.memory = "64MiB"',
    );
    await refused("unenforceable", /limits.memory/, limited);

    await install.json("stop");
    machine.newKey("host-key");
    await refused("provider_unavailable", /host key has changed/);
    fs.writeFileSync(machine.path("known"), "");
    await refused("provider_unavailable", /log in to it once/);
    await assertNothingWasMade(install);
  });

  test("a banner is passed over, and programs and bundles are sent once", async (install, machine) => {
    machine.configure(
      `ForceCommand printf 'Welcome\\nno line break'; echo noise >&2; eval "$SSH_ORIGINAL_COMMAND"`,
    );
    const digest = await push(install, versioned("app", "one"));
    const on = await environment(install, "app", machine.setting(), 'bundles.app = "app"');
    const programs = async () =>
      (await install.host(`stat -c '%n %i' ${machine.path("home")}/.local/state/*/*/programs/*/*`))
        .stdout;
    await Promise.all(["a", "b", "c"].map((id) => install.output("app-version", ...on, "-c", id)));
    const first = await programs();
    assert.deepEqual([machine.connections, first.match(/\n/g).length], [1, 3]);
    await install.json("stop");
    assert.equal(await install.output("app-version", ...on), "one\n");
    assert.deepEqual(
      [await programs(), logOf(install).match(/sent a bundle.*/g).length],
      [first, 1],
    );

    const newer = await push(install, versioned("app", "two"));
    for (const command of [["rm", "a", "b", "c"], ["bundle", "rm", `app@${digest}`], ["stop"]])
      await install.json(...command);
    assert.equal(await install.output("app-version", ...on), "two\n");
    assert.deepEqual(machine.stored("bundles"), [newer.slice("sha256:".length)]);
  });

  testAs(ROOT, "limits hold where the account can enforce them", async (install) => {
    const machine = await otherMachine(install, "root");
    const on = await environment(install, "small", machine.setting(), 'limits.memory = "32MiB"');
    assert.equal(
      (await install.result("python3 -c 'b\"x\" * (200 << 20)'", ...on)).oom_killed,
      true,
    );
  });

  const KILLS = {
    "the link": (_, machine) => machine.signal(machine.processes(), "SIGKILL"),
    "the machine": (_, machine) =>
      machine.signal([...machine.processes(true), ...machine.hosted()], "SIGKILL"),
    "the daemon": (daemon) => process.kill(daemon, "SIGKILL"),
  };
  for (const [victim, kill] of Object.entries(KILLS)) {
    test(`killing ${victim} during a command runs nothing twice, and tells the loss`, async (install, machine, on) => {
      const running = install.start([
        "exec",
        ...on,
        "-c",
        "c",
        "--",
        "sh",
        "-c",
        "echo ran >>log; echo begun; sleep 900",
      ]);
      await running.printed("begun");
      kill(await daemonPid(install), machine);
      const ended = await running.ended;
      assert.equal(ended.status, 125);
      assert.match(ended.stderr, /may have run/);
      await until("nothing runs there", () => machine.hosted().length === 0);
      const next = await install.result("cat log; pgrep -c sleep", "-c", "c");
      assert.deepEqual([next.stdout, reasonsOf(next)], ["ran\n0\n", ["sandbox_restarted"]]);
    });

    test(`killing ${victim} during a creation leaves no orphan`, async (install, machine, on) => {
      // From the upload of the programs to the first command, ever later.
      const moments = [
        () => machine.processes().length > 0,
        () => machine.hosted().length > 0,
        () => machine.stored("disks").length > 0,
      ];
      for (const [i, hasCome] of moments.entries()) {
        const daemon = await install.json("ls").then(() => daemonPid(install));
        const running = install.bash("echo ran >>log", ...on, "-c", `c${i}`);
        let isOver = false;
        running.then(() => (isOver = true));
        while (!isOver && !hasCome()) await new Promise(setImmediate);
        kill(daemon, machine);
        const { status } = await running;
        const { stdout } = await until("it works again", async () => {
          const result = await install.bash("cat log 2>&-; :", ...on, "-c", `c${i}`);
          return result.status === 0 && result;
        });
        assert.match(stdout, status === 0 ? /^ran\n$/ : /^(ran\n)?$/);
        await install.json("rm", `c${i}`);
        await install.json("stop");
        await until("nothing runs there", () => machine.hosted().length === 0);
        assert.deepEqual([machine.stored("disks"), machine.stored("scratch")], [[], []]);
      }
    });
  }

  if (IS_LONG)
    test("a link that falls silent is found, and the next one takes the sandbox's files over", async (install, machine, on) => {
      await install.output("echo kept >a; sleep 900 &", ...on, "-c", "c");
      const [frozen, earlier] = [machine.processes(), machine.hosted()];
      machine.signal(frozen, "SIGSTOP");
      assertRefused(
        await install.bash("touch late", "-c", "c"),
        125,
        "sandbox_lost",
        /may have run/,
      );
      const next = await until("it works again", async () => {
        const result = await install.result("ls; pgrep -c sleep", "-c", "c");
        return !result.error && result;
      });
      assert.deepEqual([next.stdout, reasonsOf(next)], ["a\n0\n", ["sandbox_restarted"]]);
      await until(
        "the earlier host has gone",
        () => !machine.hosted().some((pid) => earlier.includes(pid)),
      );
      machine.signal(frozen, "SIGKILL");
    });

  test("files that the machine has lost are a reset, and those of another machine are not", async (install, machine, on) => {
    for (const id of ["c", "d"]) await install.output("touch a", ...on, "-c", id);
    const second = await otherMachine(install);
    for (const elsewhere of [second.setting(), ""]) {
      await environment(install, "e", elsewhere);
      assertRefused(
        await install.bash("true", "-c", "c"),
        125,
        "environment_mismatch",
        /files are on .*\n.*carrel reset/,
      );
    }
    await environment(install, "e", machine.setting([...machine.options(), "-C"]));
    assert.equal(await install.output("ls", "-c", "c"), "a\n");

    await install.json("stop");
    await until("nothing runs there", () => machine.hosted().length === 0);
    machine.eraseState();
    for (const id of ["c", "d"]) {
      const next = await install.result("ls", "-c", id);
      assert.deepEqual([next.stdout, reasonsOf(next)], ["", ["sandbox_reset"]]);
      assert.match(next.notices[0].text, /no longer had its files/);
    }
  });

  test("what is removed while the machine is down goes later, and another install's stays", async (install, machine, on) => {
    const other = new Install(ROOT);
    install.cleanUps.push(() => other.close());
    await other.output(
      "touch theirs",
      ...(await environment(other, "e", machine.setting())),
      "-c",
      "c",
    );
    await other.json("stop");
    const theirs = machine.stored("disks");
    await install.output("touch ours", ...on, "-c", "c");
    await install.json("stop");

    machine.isDown = true;
    await install.json("rm", "c");
    assert.match(
      (await install.run(["doctor"])).stdout,
      /files on worker@127.0.0.1.*not deleted yet/s,
    );
    await install.json("stop");
    machine.isDown = false;
    await install.json("ls");
    await until("only theirs is left", () => `${machine.stored("disks")}` === `${theirs}`);
    assert.equal(await other.output("ls", "-c", "c"), "theirs\n");
  });
});
