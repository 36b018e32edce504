// Usage: CARREL_TEST_PROGRAMS=FOLDER node tests/console/screenshots.mjs OUTPUT_FOLDER
// Takes a picture of every page, in both themes and at both widths, for a person to look at.
import path from "node:path";

import { Install, ORDINARY } from "../e2e/support/install.mjs";
import { serve } from "../e2e/support/server.mjs";
import { launchChromium } from "./support/chromium.mjs";
import { Tab } from "./support/console.mjs";
import { takePictures } from "./support/pictures.mjs";
import { tour } from "./support/tour.mjs";

const [output] = process.argv.slice(2);
const install = new Install(ORDINARY);
const browser = await launchChromium();
try {
  const tab = await Tab.open(browser, install, await serve(install));
  await tour(tab, (name) => takePictures(tab.page, path.join(output, name)));
  for (const fault of tab.faults) console.error(fault);
} finally {
  await install.close();
  await browser.close();
}
