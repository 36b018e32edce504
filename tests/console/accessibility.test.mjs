import assert from "node:assert/strict";
import { describe } from "node:test";

import axe from "axe-core";

import { inBrowser } from "./support/console.mjs";
import { tour } from "./support/tour.mjs";

const test = inBrowser();

const VIEWS = [
  { colorScheme: "dark", width: 375 },
  { colorScheme: "light", width: 1280 },
];

async function seriousViolations(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  // A preview's content is the sandbox's own.
  const { violations } = await page.evaluate(() =>
    window.axe.run({ iframes: false, resultTypes: ["violations"] }),
  );
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

describe("the console", () => {
  test("has no page that fails axe, or is wider than a phone", async (tab) => {
    const { page } = tab;
    const found = [];
    await tour(tab, async (name) => {
      for (const { colorScheme, width } of VIEWS) {
        await page.setViewportSize({ width, height: 800 });
        await page.emulateMedia({ colorScheme });
        const faults = await seriousViolations(page);
        const needed = await page.evaluate(() => document.documentElement.scrollWidth);
        if (needed > width) faults.push(`it is ${needed} px wide`);
        found.push(...faults.map((fault) => `${name}, ${colorScheme}, ${width} px: ${fault}`));
      }
    });
    assert.deepEqual(found, []);
  });

  test("can be worked by keyboard alone, into the terminal and out again", async (tab) => {
    const { keyboard } = tab.page;
    const activate = async (control) => {
      await control.waitFor();
      const isFocused = () => control.evaluate((element) => element === document.activeElement);
      for (let presses = 0; !(await isFocused()); presses++) {
        assert.ok(presses < 50, `Tab does not reach ${control}`);
        await keyboard.press("Tab");
      }
      await keyboard.press("Enter");
    };
    const button = (name) => tab.page.getByRole("button", { name });
    await tab.signIn();
    await activate(button("New conversation"));
    await tab.page.getByRole("dialog").waitFor();
    await keyboard.type("c\n");
    await activate(tab.link("Terminal"));
    await activate(button("Wake it and open a terminal"));
    await tab.shows("/workspace$");
    await keyboard.type("echo $((6 * 7))-keys\n");
    await tab.shows("42-keys");
    await keyboard.press("Shift+Escape");
    await activate(tab.link("Denials"));
    await tab.shows("No denial is recorded.");
  });
});
