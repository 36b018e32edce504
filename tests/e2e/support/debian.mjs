// A real Debian root and a mirror for it, both made by scripts/debian-mirror.sh.
import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { listening } from "./boundary.mjs";
import { file } from "./images.mjs";

const FOLDER = fileURLToPath(new URL("../../../build/debian", import.meta.url));

export const ROOT_TAR = path.join(FOLDER, "root.tar");
/** If this is false, a test that needs the root or the mirror calls `cannotRun`. */
export const HAS_DEBIAN = fs.existsSync(path.join(FOLDER, "inputs"));

/** Serves the mirror on a free port of loopback until the test ends. */
export async function startMirror(install) {
  assert.ok(HAS_DEBIAN, "run scripts/debian-mirror.sh first");
  const requests = [];
  const server = http.createServer((request, response) => {
    const name = path.basename(request.url).replace(/%2b/gi, "+");
    const stored = path.join(FOLDER, "mirror", name);
    const found = fs.statSync(stored, { throwIfNoEntry: false });
    requests.push(name);
    if (!found?.isFile()) return response.writeHead(404, { "content-length": 0 }).end();
    fs.createReadStream(stored).pipe(response.writeHead(200, { "content-length": found.size }));
  });
  const host = `mirror.test:${await listening(install, server)}`;
  return {
    /** As a rule of `allow` names it. */
    host,
    /** The names of the files that it was asked for. */
    requests,
    /** The table of an environment file that lets a sandbox reach it, also as a proxy. */
    network: `[network]\nallow = ["${host}", "mirror.test"]\nhosts = { "mirror.test" = "127.0.0.1" }\n`,
    /** A sources.list for any other image, such as `host`. */
    source: `deb [trusted=yes] http://${host}/ ./\n`,
  };
}

/**
 * Imports the root as the image `name`, and returns the top line of an environment that uses it.
 * Its source has no port and `hosts` cannot give one, so apt is told that `mirror` is its proxy.
 */
export async function importDebian(install, mirror, name = "debian") {
  // On standard input, because the install's user may not be able to read the checkout.
  const { child, ended } = install.start(["image", "import", "-", name]);
  if (mirror) {
    const setting = `Acquire::http::Proxy::mirror.test "http://${mirror.host}";\n`;
    child.stdin.write(file("etc/apt/apt.conf.d/90mirror", setting));
  }
  fs.createReadStream(ROOT_TAR).pipe(child.stdin);
  const result = await ended;
  assert.equal(result.status, 0, result.stderr);
  return `image = "${name}"\n`;
}
