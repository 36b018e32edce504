import fs from "node:fs";
import path from "node:path";

import { chromium } from "playwright-core";

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-proxy-server",
  // In place of Playwright's list, which turns off the partitioned storage that a preview's frame has.
  "--disable-features=HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding",
  "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/** Starts the Chromium on PATH, which can then reach loopback alone. */
export function launchChromium() {
  const executablePath = process.env.PATH.split(":")
    .map((folder) => path.join(folder, "chromium"))
    .find((file) => fs.existsSync(file));
  if (!executablePath) throw new Error("there is no chromium on PATH");
  return chromium.launch({ executablePath, args: FLAGS });
}
