// A server with default settings on a small machine: cgroups and a file system of its own.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import { cap, delegate, joining } from "./cgroups.mjs";
import { SELF, until, watch } from "./install.mjs";
import { Client } from "./server.mjs";

export const MEBIBYTE = 2 ** 20;
export const MACHINE = { memory: 2048 * MEBIBYTE, processes: 1200, disk: 512 * MEBIBYTE };

/** Moves the install's state folder to a new file system, and returns where that is mounted. */
export function mountDisk(install, image, size) {
  const disk = install.path("disk");
  fs.mkdirSync(disk);
  try {
    execFileSync("/sbin/mkfs.ext4", ["-q", "-m0", "-N32768", image, `${size / MEBIBYTE}M`]);
    execFileSync("mount", ["-o", "loop", image, disk]);
  } finally {
    fs.rmSync(image, { force: true });
  }
  fs.chownSync(disk, install.user.uid, install.user.gid);
  install.env.CARREL_HOME = path.join(disk, "home");
  return disk;
}

export function freeBytes(disk) {
  const { bavail, bsize } = fs.statfsSync(disk);
  return bavail * bsize;
}

/** Takes every free block. Returns a function that gives them back. */
export function fillDisk(disk) {
  const ballast = path.join(disk, "ballast");
  const offset = fs.statSync(ballast, { throwIfNoEntry: false })?.size ?? 0;
  // It fails, and keeps what it got.
  spawnSync("fallocate", ["-o", `${offset}`, "-l", `${freeBytes(disk) + 64 * MEBIBYTE}`, ballast]);
  spawnSync("dd", ["if=/dev/zero", `of=${ballast}`, "bs=1k", "oflag=append", "conv=notrunc"]);
  assert.ok(freeBytes(disk) < MEBIBYTE, "the disk has filled");
  return () => fs.rmSync(ballast);
}

/**
 * The groups stay root's, so an ordinary user's daemon has no cgroup to use. Returns nothing,
 * having skipped the test, where they cannot be made.
 */
export async function serveCapped(install, t) {
  const groups = delegate(install, t, SELF);
  if (!groups) return undefined;
  cap(groups, MACHINE);
  const disk = mountDisk(install, install.path("disk.img"), MACHINE.disk);
  install.cleanUps.push(() => execFileSync("umount", ["--lazy", disk]));
  const argv = install.argv(["serve", "--listen", "127.0.0.1:0", "--grace", "0"]);
  const server = watch(install.spawn(joining(groups, argv)));
  let log = "";
  let printed = "";
  server.child.stderr.on("data", (chunk) => (log += chunk));
  server.child.stdout.on("data", (chunk) => (printed += chunk));
  install.logs.push(() => log);
  install.cleanUps.push(() => server.ended);
  const [url] = await until("it listens", () => /http:\S+(?=\n)/.exec(printed));
  const as = async (tenant) => {
    const made = await install.json("token", "create", "--tenant", tenant);
    return Object.assign(new Client(url, made.token), { id: made.id });
  };
  return { disk, url, pid: server.child.pid, as, log: () => log };
}
