import assert from "node:assert/strict";
import { describe } from "node:test";

import { ORDINARY, assertRefused, cannotRun, testAs } from "../e2e/support/install.mjs";
import { startModel } from "../e2e/support/model.mjs";
import { nodePackages, npmPackages } from "./support/packages.mjs";
import { mirror } from "./support/rig.mjs";

function withOneBitChanged(bytes) {
  bytes[bytes.length >> 1] ^= 1;
  return bytes;
}

async function assertNothingInstalled(install) {
  const installed = (await install.json("harness", "ls")).filter((each) => each.installed);
  assert.deepEqual(installed, []);
  assert.deepEqual(await install.json("bundle", "ls"), []);
  // Nor is any of what was unpacked before the failure left.
  const left = await install.host(
    'find "$CARREL_HOME" -name "libz.so*" -o -name node_modules ! -path "*/images/host-*"',
  );
  assert.equal(left.stdout, "");
}

describe("installing a harness", () => {
  for (const [what, { route }, alter, pattern] of [
    ["a tampered part of Node", nodePackages()[1], withOneBitChanged, /its hash differs/],
    ["a tampered npm package", npmPackages("pi")[1], withOneBitChanged, /its hash differs/],
    ["a missing package", nodePackages()[1], () => undefined, /answered 404/],
  ]) {
    testAs(ORDINARY, `${what} installs nothing`, async (install, t) => {
      if (process.arch !== "x64") return cannotRun(t, "Node is pinned for x86-64 only");
      const env = await mirror(install, "pi", (url, bytes) =>
        url === route ? alter(bytes) : bytes,
      );
      const result = await install.run(["harness", "install", "pi"], { env });
      assertRefused(result, 1, "io_error", pattern);
      assert.ok(result.stderr.includes(route), result.stderr);
      await assertNothingInstalled(install);
    });
  }

  testAs(
    ORDINARY,
    "without it a turn is refused, with the command as the hint",
    async (install) => {
      const model = await startModel();
      install.cleanUps.push(() => model.close());
      const env = {
        ANTHROPIC_API_KEY: "unused-key",
        ANTHROPIC_BASE_URL: model.url,
        OPENAI_API_KEY: "unused-key",
        OPENAI_BASE_URL: model.url,
        GEMINI_API_KEY: "unused-key",
        GOOGLE_GEMINI_BASE_URL: model.url,
      };
      for (const name of ["claude", "codex", "opencode", "pi", "gemini"]) {
        const result = await install.run(["run", "-c", "c", "--harness", name, "Hello."], { env });
        assertRefused(
          result,
          2,
          "unknown_harness",
          new RegExp(`carrel harness install ${name}$`, "m"),
        );
      }
      assert.deepEqual(await install.json("ls"), []);
      assert.deepEqual(model.requests, []);
    },
  );
});
