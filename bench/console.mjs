// Usage: node bench/console.mjs PROGRAMS_FOLDER
// Prints the size of the console's first load, and how long large lists take to open beside small.
import { execFileSync } from "node:child_process";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { launchChromium } from "../tests/console/support/chromium.mjs";

if (!process.argv[2]) throw new Error("usage: node bench/console.mjs PROGRAMS_FOLDER");
// The tests' helpers read this as they load.
process.env.CARREL_TEST_PROGRAMS = path.resolve(process.argv[2]);
const { Install, SELF } = await import("../tests/e2e/support/install.mjs");
const { serve } = await import("../tests/e2e/support/server.mjs");

const ROUNDS = 15;
const SEEDER = fileURLToPath(new URL("console_seed.py", import.meta.url));

const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

/** Runs in the page. Each figure ends at the first frame after the wanted element is there. */
function installStopwatch() {
  const wanted = window.location.hash.includes("id=") ? ".entry[data-type=command]" : "td a";
  window.opened = new Promise((resolve) => {
    const observer = new window.MutationObserver(() => {
      if (!document.querySelector(wanted)) return;
      observer.disconnect();
      window.requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    });
    observer.observe(document, { childList: true, subtree: true });
  });
}

/** A daemon with that much stored, and a signed-in tab on it. */
async function prepare(browser, install, conversations, events) {
  await install.output("true", "-c", "long");
  await install.run(["stop"]);
  execFileSync("python3", [SEEDER, path.join(install.home, "carrel.db"), conversations, events]);
  const server = await serve(install);
  const page = await (await browser.newContext()).newPage();
  await page.addInitScript(installStopwatch);
  await page.goto((await install.json("console", "--no-open")).url);
  await page.evaluate(() => window.opened);
  const firstLoadBytes = await page.evaluate(() =>
    performance.getEntries().reduce((sum, { transferSize }) => sum + (transferSize ?? 0), 0),
  );
  async function open(route) {
    await page.goto(`${server.url}/console/#/${route}`);
    const ms = await page.evaluate(() => window.opened);
    await page.goto(`${server.url}/healthz`);
    return ms;
  }
  await page.goto(`${server.url}/healthz`);
  return { firstLoadBytes, open };
}

async function compare(title, route, large, small) {
  const times = { large: [], small: [] };
  for (let round = 0; round < ROUNDS; round++) {
    times.large.push(await large.open(route));
    times.small.push(await small.open(route));
  }
  const [largeMs, smallMs] = [median(times.large), median(times.small)];
  const ratio = (largeMs / smallMs).toFixed(2);
  console.log(
    `${title}: ${largeMs.toFixed(0)} ms; of 100: ${smallMs.toFixed(0)} ms; ${ratio} x (target 1.5)`,
  );
}

const installs = [new Install(SELF), new Install(SELF)];
const browser = await launchChromium();
try {
  const small = await prepare(browser, installs[0], 100, 100);
  const large = await prepare(browser, installs[1], 10_000, 100_000);
  const kibibytes = (large.firstLoadBytes / 1024).toFixed(0);
  console.log(`The console's first load: ${kibibytes} KiB compressed (target 250)`);
  await compare("Opening a list of 10,000 conversations", "conversations", large, small);
  await compare("Opening a timeline of 100,000 events", "conversation?id=long", large, small);
} finally {
  await browser.close();
  for (const install of installs) await install.close();
}
