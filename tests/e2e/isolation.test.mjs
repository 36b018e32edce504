import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";

import { asEachUser, assertRefused, cannotRun, until } from "./support/install.mjs";
import {
  buildProbe,
  daemonPid,
  descendants,
  guestWithSleeper,
  openFiles,
  procFile,
} from "./support/processes.mjs";

const USERS = [
  ["--user", "user"],
  ["--user", "root"],
];

asEachUser("isolation", (test) => {
  test("every way to the guest or the kernel is denied", async (install) => {
    await install.run(["cp", buildProbe(install, "boundary"), "c:/workspace/"]);
    for (const user of USERS) {
      const lines = (await install.output("./boundary", "-c", "c", ...user)).trim().split("\n");
      assert.equal(lines.length, 29);
      assert.deepEqual(
        lines.filter((line) => !line.endsWith(" denied")),
        ["fork allowed", "own-limits allowed"],
      );
      await install.bash("kill -STOP 1; kill -9 1 -1", "-c", "c", ...user);
    }
    const status = await install.output("cat /proc/self/status", "-c", "c");
    for (const line of [
      /NoNewPrivs:\s+1/,
      /Seccomp:\s+2/,
      /CapEff:\s+0+\n/,
      /CapAmb:\s+0+\n/,
      /SigIgn:\s+0+\n/,
    ]) {
      assert.match(status, line);
    }
    assert.equal((await install.json("show", "c")).generation, 1);
  });

  test("the host's files are out of reach", async (install) => {
    const secret = install.write("secret", "host only");
    const hidden = [secret, install.home, "/etc/ssh", "/dev/kmsg", "/sys/kernel"];
    const script = `
      for path in ${hidden.join(" ")}; do
        for start in "" /.. /proc/self/root /proc/self/cwd/../.. /usr/../..; do
          [ ! -e $start$path ] || echo reached $start$path
        done
      done
      ls /home; awk -F: '$3 >= 1000 { print $1 }' /etc/passwd; cat /proc/keys 2>/dev/null; :`;
    for (const user of USERS) {
      assert.equal(await install.output(script, ...user), "user\nuser\nnobody\n");
    }
    // These two exist inside, and are the sandbox's own.
    const [id, ...passwords] = (
      await install.output(
        "cat /etc/machine-id; cut -d: -f2- /etc/shadow | sort -u",
        "--user",
        "root",
      )
    ).split("\n");
    assert.deepEqual(passwords, ["*:::::::", ""]);
    assert.match(id, /^[0-9a-f]{32}$/);
    assert.notEqual((await install.host("cat /etc/machine-id")).stdout.trim(), id);
    await install.output(`ln -s ${secret} link`, "-c", "c");
    assertRefused(await install.run(["cp", "c:/workspace/link", "out"]), 1, "not_found");
  });

  test("the host's variables, descriptors and processes are out of reach", async (install) => {
    install.write("secret", "host only");
    const look =
      "cat /proc/*/environ 2>/dev/null | grep -ac host-only; ls /proc/self/fd; ps -eo comm=; :";
    for (const [, user] of USERS) {
      const result = await install.host(
        `KEY=host-only carrel exec --user ${user} -- bash -c '${look}' 7<secret`,
      );
      // 3 is the folder that ls is reading.
      assert.equal(result.stdout, "0\n0\n1\n2\n3\ncarrel-guest\nbash\nps\n");
    }
    const daemon = await daemonPid(install);
    assert.doesNotMatch(procFile(daemon, "environ"), /host-only/);
    assert.ok(!openFiles(daemon).includes(install.path("secret")));
  });

  test("the host's network is out of reach", async (install) => {
    let reached = 0;
    const listen = async (...address) => {
      const server = net
        .createServer((socket) => socket.destroy(void reached++))
        .listen(...address);
      install.cleanUps.push(() => server.close());
      await once(server, "listening");
      return server;
    };
    const { port } = (await listen(0, "127.0.0.1")).address();
    // Node pads an abstract name to the full length of the address.
    const name = `carrel-test-${process.pid}`.padEnd(107, "x");
    await listen(`\0${name}`);
    const script = `python3 -c '
import socket as s
print([s.socket().connect_ex(("127.0.0.1", ${port})) == 0, s.socket(s.AF_UNIX).connect_ex("\\0${name}") == 0])'`;
    for (const user of USERS) {
      assert.equal(await install.output(script, ...user), "[False, False]\n");
    }
    assert.equal(reached, 0);
    assert.equal((await install.host(script)).stdout, "[True, True]\n");
    assert.equal(await install.output("tail -n +2 /proc/net/route"), "");
  });

  test("every namespace is new, and no id is the host's root", async (install) => {
    const kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"];
    const inside = await install.output(`cd /proc/self/ns; readlink ${kinds.join(" ")}`);
    for (const kind of kinds) {
      assert.ok(
        inside.includes(`${kind}:[`) && !inside.includes(fs.readlinkSync(`/proc/self/ns/${kind}`)),
        kind,
      );
    }
    await install.output("sleep 700 &", "-c", "c", "--user", "root");
    const guest = await until("it sleeps", () => guestWithSleeper(install, 700));
    for (const pid of [guest, ...descendants(guest)]) {
      assert.match(procFile(pid, "status"), /^Uid:(\s+[1-9]\d*){4}\nGid:(\s+[1-9]\d*){4}$/m);
      assert.doesNotMatch(procFile(pid, "status"), /^Groups:.*\b0\b/m);
    }
  });

  test("--user root changes nothing on the host", async (install) => {
    const stamp = () =>
      ["/usr", "/usr/bin/env", "/etc/passwd", "/etc/hosts"].map(
        (file) => fs.statSync(file).ctimeMs,
      );
    const before = stamp();
    const name = `carrel-test-${process.pid}`;
    const script = `
      touch /usr/${name} /etc/${name} /${name} && echo "# ${name}" >>/etc/passwd || exit
      (echo >>/usr/bin/env; chmod 700 /usr/bin/env; touch /usr/bin/${name}) 2>/dev/null && echo deep; :`;
    const deep = await install.output(script, "-c", "c", "--user", "root");
    assert.deepEqual(stamp(), before);
    for (const folder of ["/usr", "/usr/bin", "/etc", ""])
      assert.equal(fs.existsSync(`${folder}/${name}`), false);
    await install.output(`! grep ${name} /etc/passwd && [ ! -e /usr/${name} ] && env true`);

    const usr = (await install.json("doctor")).find((finding) => finding.name === "writable /usr");
    assert.equal(deep === "deep\n", usr.status === "ok");
  });

  test("a malformed frame from a guest ends that sandbox alone", async (install, t) => {
    await install.output("echo kept >file; sleep 600 >/dev/null &", "-c", "bystander");
    const script = "echo kept >file; sleep 700 & echo up; wait";
    const running = install.start(["exec", "-c", "victim", "--", "bash", "-c", script]);
    await running.printed("up");
    if (process.getuid() !== 0) return cannotRun(t, "writing into a guest's stream needs root");
    const garble = buildProbe(install, "garble");
    install.spawn([
      garble,
      String(await until("it sleeps", () => guestWithSleeper(install, 700))),
      "this is not a frame",
    ]);
    assertRefused(await running.ended, 125, "sandbox_lost", /malformed frame/);

    const bystander = await install.result("pgrep -c sleep", "-c", "bystander");
    assert.deepEqual([bystander.stdout, bystander.generation], ["1\n", 1]);
    const victim = await install.result("cat file; pgrep -c sleep", "-c", "victim");
    assert.deepEqual([victim.stdout, victim.generation], ["kept\n0\n", 2]);
  });
});
