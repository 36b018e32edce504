import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { it } from "node:test";
import { fileURLToPath } from "node:url";

import { cannotRun, SELF, watch } from "../e2e/support/install.mjs";

/** Declares a test that runs the soak with these options, and expects that status and output. */
export function soak(name, options, status, pattern) {
  it(name, { timeout: 240_000 }, async (t) => {
    if (SELF.uid !== 0) return cannotRun(t, "it needs root");
    const argv = [fileURLToPath(new URL("run.mjs", import.meta.url)), ...options.split(" ")];
    const child = spawn(process.execPath, argv, { signal: t.signal });
    const result = await watch(child).ended;
    assert.equal(result.status, status, result.stdout + result.stderr);
    assert.match(result.stdout, pattern);
  });
}
