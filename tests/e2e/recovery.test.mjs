import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { asOrdinaryUser, until } from "./support/install.mjs";
import { children, daemonPid, isRunning, descendants } from "./support/processes.mjs";

const KILLS = 50;

/** The same numbers, from 0 to 1, on every run. */
function seeded(seed) {
  return () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}

const loopDevicesOf = (install) =>
  execFileSync("losetup", ["--list", "--noheadings", "-O", "BACK-FILE"])
    .toString()
    .split("\n")
    .filter((line) => line.includes(install.folder));

/** What a caller knows of one conversation from the answers that it got. */
class Witness {
  constructor(install, id, flags) {
    Object.assign(this, { install, id, flags, files: [], generation: 0, serial: 0 });
  }

  async write() {
    const name = `${this.id}${++this.serial}`;
    const result = await this.install.result(
      `echo whole >${name}; cat /dev/null ${this.files.join(" ")}`,
      "-c",
      this.id,
      ...this.flags,
    );
    if (result.error) return;
    const reasons = result.notices.map((notice) => notice.reason);
    if (this.generation > 0 && result.generation !== this.generation)
      assert.notDeepEqual(reasons, []);
    if (result.stdout !== "whole\n".repeat(this.files.length)) {
      assert.ok(this.mayBeReset && reasons.includes("sandbox_reset"), JSON.stringify(result));
      this.files = [];
    }
    this.generation = result.generation;
    this.files.push(name);
  }
}

asOrdinaryUser("recovery", (test) => {
  test(`${KILLS} kills at random moments lose no finished write, tell every loss, and leak nothing`, async (install) => {
    const random = seeded(20260101);
    const limited = install.isRoot
      ? ["-e", install.write("disk.toml", 'limits.disk = "16MiB"')]
      : [];
    const witnesses = [
      new Witness(install, "a", []),
      new Witness(install, "b", []),
      new Witness(install, "c", limited),
    ];
    const [a, b] = witnesses;
    b.mayBeReset = true;
    for (const witness of witnesses) await witness.write();
    const copies = [];
    const copy = async (kill) => {
      const files = [...a.files];
      const args = kill % 2 ? ["snapshot", "create", "a", `s${kill}`] : ["fork", "a", `f${kill}`];
      if ((await install.run(args)).status === 0) copies.push({ name: args.at(-1), files });
    };
    const extras = [
      copy,
      () => install.run(["reset", "b"]),
      () => install.run(["sleep", "c"]),
      copy,
      () => {},
    ];
    const seen = [];

    for (let kill = 0; kill < KILLS; kill++) {
      await install.json("ls");
      const daemon = await daemonPid(install);
      const victims = [[daemon], children(daemon), [...children(daemon), daemon]][kill % 3];
      const load = [
        ...witnesses.map((witness) => witness.write()),
        install.bash("touch file"),
        extras[kill % 5](kill),
      ];
      const moment = Date.now() + random() ** 2 * 150;
      await until("the moment has come", () => Date.now() >= moment);
      seen.push(daemon, ...descendants(daemon));
      for (const pid of victims) process.kill(pid, "SIGKILL");
      await Promise.all(load);
      await install.run(["stop"]);
      await until("its processes have gone", () => !seen.some(isRunning));
      seen.length = 0;
    }

    for (const witness of witnesses) {
      const before = witness.serial;
      await witness.write();
      assert.equal(witness.files.at(-1), `${witness.id}${before + 1}`);
    }
    await copy(KILLS + 1);
    // A copy that was stored but never answered must be whole as well.
    const snapshots = (await install.json("snapshot", "ls", "a")).map(({ name }) => name);
    for (const name of snapshots) await install.json("fork", "a", name, "--snapshot", name);
    const all = (await install.json("ls")).map(({ id }) => id);
    for (const { name } of copies) assert.ok(all.includes(name), name);
    for (const id of all.filter((each) => /^[sf]\d/.test(each))) {
      const files = copies.find(({ name }) => name === id)?.files ?? ["a1"];
      assert.equal(
        await install.output(`cat ${files.join(" ")}`, "-c", id),
        "whole\n".repeat(files.length),
      );
    }
    await install.run(["stop"]);
    assert.deepEqual(
      [install.stored("scratch"), install.stored("disks").length],
      [[], all.length + snapshots.length],
    );
    assert.equal(fs.existsSync(`${install.home}/sandboxes/cgroups`), false);
    if (install.isRoot)
      await until("no loop device is left", () => loopDevicesOf(install).length === 0);
  });

  test("a copy that the database names is moved into place after a crash, and any other is deleted", async (install) => {
    await install.output("echo kept >file", "-c", "c");
    await install.run(["stop"]);
    const [disk] = install.stored("disks");
    const sandboxes = `${install.home}/sandboxes`;
    fs.renameSync(`${sandboxes}/disks/${disk}`, `${sandboxes}/scratch/draft-${disk}`);
    await install.host(`mkdir -p ${sandboxes}/scratch/draft-0123456789abcdef/root/x`);
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
    await install.run(["stop"]);
    assert.deepEqual([install.stored("scratch"), install.stored("disks")], [[], [disk]]);
  });
});
