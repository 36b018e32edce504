// A real harness's work, reviewed in the console. CARREL_TEST_PICTURES names a folder for pictures.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";

import { launchChromium } from "../console/support/chromium.mjs";
import { Tab } from "../console/support/console.mjs";
import { takePictures } from "../console/support/pictures.mjs";
import { reviewMount } from "../console/support/scene.mjs";
import { ORDINARY } from "../e2e/support/install.mjs";
import { serve } from "../e2e/support/server.mjs";
import { sharedRig } from "./support/rig.mjs";

const HARNESSES = (process.env.CARREL_TEST_HARNESSES ?? "claude pi").split(" ");

for (const harness of HARNESSES)
  describe(`${harness} in the console`, () => {
    const { rig, test } = sharedRig(harness, ORDINARY);

    test("makes a change, which a person reads and applies", async () => {
      const { install, model } = rig;
      const look = (name) =>
        process.env.CARREL_TEST_PICTURES &&
        takePictures(tab.page, `${process.env.CARREL_TEST_PICTURES}/${harness}-${name}`);
      const { flags } = rig.conversation("c", await reviewMount(install, "/workspace"));
      await install.output("true", "-c", "c", ...flags);
      await install.run(["stop"]);
      const browser = await launchChromium();
      install.cleanUps.push(() => browser.close());
      const tab = await Tab.open(browser, install, await serve(install));

      model.script([
        { shell: "cd /workspace\nsed -i s/^7$/seven/ a\ngit status --short" },
        { say: "Seven is spelled out now." },
      ]);
      await tab.enter("timeline");
      await tab.prompt("Spell out the seven.");
      await tab.entry("outcome", "completed").waitFor();
      await tab.entry("tool_call", "sed -i").waitFor();
      assert.equal(await tab.page.locator(".unseen").count(), 0);
      await look("timeline");
      await tab.link("To review: 1 modified").click();
      await tab.shows("seven", tab.page.locator(".diff-code-insert"));
      await look("changes");
      await tab.press("Apply all");
      await tab.confirm("Apply");
      assert.match(fs.readFileSync(install.path("repo/a"), "utf8"), /6\nseven\n8/);
      assert.deepEqual(tab.faults, []);
    });
  });
