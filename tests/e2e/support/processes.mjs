import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

/** A file of /proc/PID, or nothing if the process has gone. */
export function procFile(pid, name) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

export function openFiles(pid) {
  return fs.readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return [fs.readlinkSync(`/proc/${pid}/fd/${fd}`)];
    } catch {
      return [];
    }
  });
}

export function children(pid) {
  return procFile(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);
}

export function descendants(pid) {
  return children(pid).flatMap((child) => [child, ...descendants(child)]);
}

export function isRunning(pid) {
  // The first thread shows as a zombie while the others still hold the process's sockets.
  return /^(State:\s+[^ZX\s]|Threads:\s+(?![01]$)\d)/m.test(procFile(pid, "status"));
}

export function peakKibibytes(pid) {
  return Number(/^VmHWM:\s+(\d+)/m.exec(procFile(pid, "status"))[1]);
}

export async function daemonPid(install) {
  return (await install.json("status")).pid;
}

/** The host's id of the guest under which `sleep SECONDS` runs. */
export async function guestWithSleeper(install, seconds) {
  const [launcher] = children(await daemonPid(install));
  const isSleeper = (pid) => procFile(pid, "cmdline") === `sleep\0${seconds}\0`;
  return children(launcher).find((guest) => descendants(guest).some(isSleeper));
}

/** Compiles one of tests/probes into the install's folder, and returns its path. */
export function buildProbe(install, name, ...flags) {
  const source = fileURLToPath(new URL(`../../probes/${name}.c`, import.meta.url));
  execFileSync("gcc", ["-Wall", "-Wextra", "-Werror", ...flags, "-o", install.path(name), source]);
  fs.chmodSync(install.path(name), 0o755);
  return install.path(name);
}
