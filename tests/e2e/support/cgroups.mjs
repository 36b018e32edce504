import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import { cannotRun, SELF, watch } from "./install.mjs";

const CONTROLLERS = ["memory", "pids", "cpu"];

/** This process's own groups, one for each hierarchy that has a controller. */
function ownGroups() {
  const lines = fs.readFileSync("/proc/self/cgroup", "utf8").trim().split("\n");
  const entries = lines.map((line) => /^\d+:([^:]*):(.*)$/.exec(line).slice(1));
  const groups = CONTROLLERS.map((controller) => {
    const v1 = entries.find(([names]) => names.split(",").includes(controller));
    if (v1) return path.join("/sys/fs/cgroup", controller, v1[1]);
    return path.join("/sys/fs/cgroup", entries.find(([names]) => names === "")[1]);
  });
  return [...new Set(groups)];
}

export function subgroups(group) {
  return fs
    .readdirSync(group, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => [...subgroups(path.join(group, name)), path.join(group, name)]);
}

/**
 * Makes groups beneath our own and gives them to the install's user, as systemd's Delegate=yes does.
 * Returns nothing, having skipped the test, where that cannot be done.
 */
export function delegate(install, t, owner = install.user) {
  if (SELF.uid !== 0) return cannotRun(t, "delegating a cgroup needs root");
  const groups = [];
  for (const own of ownGroups()) {
    const control = path.join(own, "cgroup.subtree_control");
    if (fs.existsSync(control)) {
      if (fs.existsSync(path.join(own, "cgroup.type"))) {
        return cannotRun(t, "our cgroup v2 group has processes in it; use ./dev test-vm");
      }
      fs.writeFileSync(control, CONTROLLERS.map((name) => `+${name}`).join(" "));
    }
    const group = path.join(own, path.basename(install.folder));
    fs.mkdirSync(group);
    install.cleanUps.push(() => [...subgroups(group), group].forEach((each) => fs.rmdirSync(each)));
    for (const name of ["", "cgroup.procs", "cgroup.subtree_control", "tasks"]) {
      const file = path.join(group, name);
      if (fs.existsSync(file)) fs.chownSync(file, owner.uid, owner.gid);
    }
    groups.push(group);
  }
  return groups;
}

/** Limits all that runs in the groups together. */
export function cap(groups, { memory, processes }) {
  const limits = { "memory.max": memory, "memory.limit_in_bytes": memory, "pids.max": processes };
  for (const group of groups) {
    for (const [name, value] of Object.entries(limits)) {
      const file = path.join(group, name);
      if (fs.existsSync(file)) fs.writeFileSync(file, `${value}`);
    }
  }
}

/** A command line that joins the groups, and then becomes `argv`. */
export function joining(groups, argv) {
  const join = groups.map((group) => `echo $$ >'${group}/cgroup.procs' && `).join("");
  return ["sh", "-c", `${join}exec "$@"`, "sh", ...argv];
}

/** Starts `carrel serve` as the only process in the groups. */
export async function serveIn(install, groups) {
  const server = watch(install.spawn(joining(groups, install.argv(["serve"]))));
  install.cleanUps.push(async () => assert.doesNotMatch((await server.ended).stderr, /Sanitizer/));
  await server.printed("listening on");
  return server;
}
