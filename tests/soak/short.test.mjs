// A short soak, and proof that its checker finds each kind of fault that it is there for.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { describe, it } from "node:test";
import { fileURLToPath } from "node:url";

import { cannotRun, SELF, watch } from "../e2e/support/install.mjs";

function soak(name, options, status, pattern) {
  it(name, { timeout: 240_000 }, async (t) => {
    if (SELF.uid !== 0) return cannotRun(t, "it needs root");
    const argv = [fileURLToPath(new URL("run.mjs", import.meta.url)), ...options.split(" ")];
    const child = spawn(process.execPath, argv, { signal: t.signal });
    const result = await watch(child).ended;
    assert.equal(result.status, status, result.stdout + result.stderr);
    assert.match(result.stdout, pattern);
  });
}

describe("the soak", () => {
  for (const user of ["root", "user"])
    soak(`ends clean, as ${user}`, `--as ${user} --cycles 400 --fault-every 20`, 0, /clean\n$/);
});

// These wait out their patience for a count to come back, which they can do together.
describe("the soak fails", { concurrency: true }, () => {
  soak("on a lost write", "--cycles 100 --plant lost-write", 1, /FAILED.*lost write/);
  soak("on an untold loss", "--cycles 400 --plant untold-loss", 1, /FAILED.*untold loss/);
  soak("on leaked files", "--cycles 150 --plant leak", 1, /FAILED.*leak: .*disks went from/);
  soak("on a leaked descriptor", "--cycles 20 --plant descriptor", 1, /FAILED.*leak: descriptors/);
});
