import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { cannotRun, ORDINARY, SELF, until } from "../e2e/support/install.mjs";
import { Site } from "./site.mjs";

it("a sandbox that starts on a nearly full disk is refused, or can write once there is room", async (t) => {
  if (SELF.uid !== 0) return cannotRun(t, "it needs root");
  const site = await Site.open(ORDINARY);
  t.after(() => site.abandon());
  const { install } = site;
  install.env.CARREL_POOL = "0";
  await site.start();
  const outcomes = new Set();
  for (let blocks = 0; blocks < 16; blocks++) {
    await until("the last one's files have gone", () => install.stored("scratch").length === 0);
    const spare = `${site.disk}/spare`;
    fs.writeFileSync(spare, Buffer.alloc(blocks * fs.statfsSync(site.disk).bsize), { flush: true });
    const empty = site.fillDisk();
    fs.rmSync(spare);
    const running = install.start([
      "exec",
      "--",
      "sh",
      "-c",
      "echo started; read go; echo x >file",
    ]);
    const hasStarted = await Promise.race([
      running.ended.then(() => false),
      new Promise((resolve) => running.child.stdout.once("data", () => resolve(true))),
    ]);
    empty();
    running.child.stdin.end("go\n");
    const { status, stderr } = await running.ended;
    if (hasStarted) assert.equal(status, 0, `with ${blocks} blocks: ${stderr}`);
    else assert.match(stderr, /No space left on device/);
    outcomes.add(hasStarted);
  }
  assert.equal(outcomes.size, 2, "some were refused, and some started");
});
