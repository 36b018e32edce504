// Projects to build, on a small base that has all of BusyBox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import { file, folder, importImage, layoutOf, link, tar } from "./images.mjs";

const APPLETS = execFileSync("/bin/busybox", ["--list"], { encoding: "utf8" }).split("\n");

export const SYSTEM = [
  folder("usr"),
  folder("usr/bin"),
  link("bin", "usr/bin"),
  file("usr/bin/busybox", fs.readFileSync("/bin/busybox"), { mode: 0o755 }),
  ...APPLETS.filter((name) => name && name !== "busybox").map((name) =>
    link(`usr/bin/${name}`, "busybox"),
  ),
  file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\ndev:x:1500:1501:dev:/home/dev:/bin/sh\n"),
  file("etc/group", "root:x:0:\ndev:x:1501:\nstaff:x:50:dev\n"),
  folder("home/dev", { uid: 1500, gid: 1501 }),
  folder("var/tmp", { mode: 0o1777 }),
];

/** Stores that system as `name`, with further entries and an OCI `config`. */
export const importBase = (install, name = "base", more = [], config = {}) =>
  importImage(install, name, layoutOf([tar(SYSTEM, more)], { config }).tar());

/** Writes files beneath the folder `top`, which the install's user owns. */
export function writeTree(install, top, files) {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(install.path(`${top}/${name}`)), { recursive: true });
    install.write(`${top}/${name}`, content);
  }
  execFileSync("chown", ["-hR", `${install.user.uid}:${install.user.gid}`, install.path(top)]);
}

/** Builds the folder `project` as the image `app`. */
export function tryBuild(install, Dockerfile, files = {}, ...flags) {
  writeTree(install, "project", { Dockerfile, ...files });
  return install.run(["image", "build", "project", "-t", "app", ...flags]);
}

/** The same, for a build that must succeed. */
export async function build(...given) {
  const result = await tryBuild(...given);
  assert.equal(result.status, 0, result.stderr);
  return result;
}
