// The install under test: a small file system and cgroups of its own, and a server on them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import { fillDisk, MACHINE, mountDisk } from "../e2e/support/capped.mjs";
import { cap, delegate, joining, subgroups } from "../e2e/support/cgroups.mjs";
import { movableClock } from "../e2e/support/clock.mjs";
import { Install, until, watch } from "../e2e/support/install.mjs";
import { descendants, isRunning, openFiles, procFile } from "../e2e/support/processes.mjs";
import { closedPort } from "../e2e/support/server.mjs";

const CRASH = /Sanitizer|runtime error|Assertion|terminate called|a task failed/;

export class Site {
  static async open(user) {
    const site = new Site();
    site.install = new Install(user);
    site.groups = delegate(site.install, { skip: assert.fail });
    cap(site.groups, MACHINE);
    site.moveClock = movableClock(site.install);
    site.port = await closedPort();
    site.mountDisk();
    return site;
  }

  /** The image is in memory, so that the many commits do not wait for a real disk. */
  mountDisk() {
    const { install } = this;
    const image = path.join("/dev/shm", path.basename(install.folder));
    this.disk = mountDisk(install, image, MACHINE.disk);
  }

  async start() {
    const argv = this.install.argv(["serve", "--listen", `127.0.0.1:${this.port}`, "--grace", "0"]);
    this.log = this.install.path("serve.log");
    const log = fs.openSync(this.log, "w");
    const stdio = ["ignore", "pipe", log];
    const server = watch(this.install.spawn(joining(this.groups, argv), { stdio }));
    fs.closeSync(log);
    this.server = server;
    this.isEnding = false;
    server.ended.then(({ status }) => {
      if (this.isAbandoned) return;
      const said = fs.readFileSync(this.log, "utf8");
      const trouble = said.slice(Math.max(said.search(CRASH) - 200, 0)).slice(0, 8000);
      assert.doesNotMatch(said, CRASH, trouble);
      assert.ok(this.isEnding, `the daemon ended by itself, ${status}: ${said.slice(-2000)}`);
    });
    await server.printed("listening on");
  }

  get daemon() {
    return this.server.child.pid;
  }

  async end(signal) {
    const family = descendants(this.daemon);
    this.isEnding = true;
    this.server.child.kill(signal);
    const { status } = await this.server.ended;
    if (signal === "SIGTERM") assert.equal(status, 0, "the daemon's status after SIGTERM");
    await until("the daemon's processes have gone", () => !family.some(isRunning));
  }

  /** All at once, so that no caller meets the end as a fault. */
  abandon(showsLog) {
    this.isAbandoned = true;
    if (showsLog && this.log) {
      const lines = fs.readFileSync(this.log, "utf8").split("\n");
      const notable = lines.filter((line) => !line.includes(" info: "));
      console.log(`The daemon's log ends:\n${notable.slice(-6).join("\n")}`);
    }
    const script = `
      for group; do find "$group" -name cgroup.procs -exec cat {} +; done | xargs -r kill -KILL
      for group; do until find "$group" -depth -type d -exec rmdir {} +; do sleep 0.1; done; done
      umount --lazy "$0/disk"; rm -rf "$0"`;
    const argv = ["-c", script, this.install.folder, ...this.groups];
    execFileSync("sh", argv, { stdio: "ignore", timeout: 30_000 });
  }

  /** Takes every free block. Returns a function that gives them back. */
  fillDisk() {
    return fillDisk(this.disk);
  }

  names() {
    return fs.readdirSync(this.disk, { recursive: true });
  }

  /** What the install holds on the machine, whether or not its daemon runs. */
  traces() {
    const space = fs.statfsSync(this.disk);
    // A full disk makes the daemon give up spare room, which it takes back some seconds later.
    const [spareKiB, journalKiB] = ["spare", "wal"].map((suffix) => {
      const file = path.join(this.install.home, `carrel.db-${suffix}`);
      return (fs.statSync(file, { throwIfNoEntry: false })?.blocks ?? 0) / 2;
    });
    return {
      mounts: procFile("self", "mountinfo")
        .split("\n")
        .filter((line) => line.includes(this.install.folder)).length,
      cgroups: this.groups.flatMap(subgroups).length,
      disks: this.install.stored("disks").length,
      scratch: this.install.stored("scratch").length,
      files: space.files - space.ffree,
      diskKiB: ((space.blocks - space.bfree) * space.bsize) / 1024 - spareKiB - journalKiB,
      spareKiB,
      journalKiB,
    };
  }

  /** The same, with what its processes hold. */
  holdings() {
    const family = [this.daemon, ...descendants(this.daemon)];
    const sum = (measure) => family.reduce((total, pid) => total + measure(pid), 0);
    return {
      ...this.traces(),
      processes: family.length,
      descriptors: sum((pid) => openFiles(pid).length),
      ownMounts: sum((pid) => procFile(pid, "mountinfo").split("\n").length),
      memoryKiB: sum((pid) => Number(/^RssAnon:\s+(\d+)/m.exec(procFile(pid, "status"))?.[1] ?? 0)),
    };
  }
}
