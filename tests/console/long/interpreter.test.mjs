import assert from "node:assert/strict";
import { it } from "node:test";

import { cannotRun, Install, ORDINARY, until } from "../../e2e/support/install.mjs";
import { serve } from "../../e2e/support/server.mjs";
import { mirror, REMOVE_BUNDLES } from "../../harness/support/rig.mjs";
import { launchChromium } from "../support/chromium.mjs";
import { Tab } from "../support/console.mjs";

// Installing the interpreter takes longer than other tests may.
const PATIENT = { timeout: 400_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1) };

it("a cell's picture is in the timeline, for as long as its sandbox runs", PATIENT, async (t) => {
  if (process.arch !== "x64") return cannotRun(t, "the interpreter is pinned for x86-64 only");
  const install = new Install(ORDINARY);
  t.after(() => install.close());
  install.cleanUps.push(() => install.host(REMOVE_BUNDLES));
  const server = await serve(install);
  const env = await mirror(install, "interpreter");
  const installed = await install.run(["interpreter", "install"], { env });
  assert.equal(installed.status, 0, installed.stderr);
  const browser = await launchChromium();
  install.cleanUps.push(() => browser.close());
  const tab = await Tab.open(browser, install, server);
  const [{ page }, { admin }] = [tab, server];
  const path = await admin.conversation("c");
  await tab.enter("timeline");
  const code = "import matplotlib.pyplot as plt\nplt.plot([3, 5, 4])\nplt.show()";
  await admin.ok("POST", `${path}/code`, { code });
  const picture = tab.entry("command", "plt.show()").getByRole("img");
  await until("it is drawn", () => picture.evaluate((image) => image.naturalWidth > 100));
  await admin.ok("POST", `${path}/sleep`);
  await page.reload();
  await tab.shows("Not kept: 1 picture.");
});
