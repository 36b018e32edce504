// Downloads the packages that these harnesses pin into the tests' cache, unless they are there.
// The tests themselves reach only loopback. `node` is the harnesses' Node alone, `project` the
// dependencies of tests/harness/project, and `interpreter` the code interpreter's packages.
// Usage: node fetch-harnesses.mjs NAME...
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";

import {
  hasPinnedHash,
  nodePackages,
  packagesOf,
  projectPackages,
} from "../tests/harness/support/packages.mjs";

const DOWNLOADS_AT_ONCE = 4;
const OTHER_PINS = {
  node: nodePackages,
  project: projectPackages,
};

async function download(pinned) {
  const draft = `${pinned.file}.${process.pid}`;
  fs.mkdirSync(path.dirname(draft), { recursive: true });
  try {
    // Unlike fetch, curl follows the machine's proxy settings.
    await promisify(execFile)("curl", ["-fsSL", "--retry", "3", "-o", draft, pinned.url]);
    if (!hasPinnedHash(pinned, draft)) throw new Error(`${pinned.url} lacks its pinned hash`);
    fs.renameSync(draft, pinned.file);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

async function downloadAll(queue) {
  while (queue.length > 0) {
    await download(queue.pop()).catch((error) => {
      console.error(`dev: ${error.message.trim()}`);
      process.exitCode = 1;
      queue.length = 0;
    });
  }
}

const pins = process.argv.slice(2).flatMap((name) => OTHER_PINS[name]?.() ?? packagesOf(name));
const distinct = new Map(pins.map((pinned) => [pinned.file, pinned]));
const wanted = [...distinct.values()].filter((pinned) => !hasPinnedHash(pinned, pinned.file));
if (wanted.length > 0) {
  console.error(`dev: downloading ${wanted.length} packages into ${path.dirname(wanted[0].file)}`);
}
await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, () => downloadAll(wanted)));
