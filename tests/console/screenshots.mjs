// Usage: CARREL_TEST_PROGRAMS=FOLDER node tests/console/screenshots.mjs OUTPUT_FOLDER
// Takes a picture of every page, in both themes and at both widths, for a person to look at.
import path from "node:path";

import { Install, ORDINARY } from "../e2e/support/install.mjs";
import { serve } from "../e2e/support/server.mjs";
import { launchChromium } from "./support/chromium.mjs";
import { Tab } from "./support/console.mjs";
import { tour } from "./support/tour.mjs";

const SIZES = { phone: { width: 375, height: 800 }, wide: { width: 1280, height: 800 } };

const [output] = process.argv.slice(2);
const install = new Install(ORDINARY);
const browser = await launchChromium();
try {
  const tab = await Tab.open(browser, install, await serve(install));
  await tour(tab, async (name) => {
    for (const [size, viewport] of Object.entries(SIZES)) {
      await tab.page.setViewportSize(viewport);
      for (const colorScheme of ["dark", "light"]) {
        await tab.page.emulateMedia({ colorScheme });
        const file = path.join(output, `${name}-${size}-${colorScheme}.png`);
        await tab.page.screenshot({ path: file, fullPage: true, caret: "initial" });
      }
    }
  });
  for (const fault of tab.faults) console.error(fault);
} finally {
  await install.close();
  await browser.close();
}
