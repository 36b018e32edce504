import assert from "node:assert/strict";
import fs from "node:fs";
import { describe } from "node:test";

import { inRepo } from "../e2e/support/review.mjs";
import { inBrowser } from "./support/console.mjs";
import { reviewMount, runTurn, withAgent } from "./support/scene.mjs";

const test = inBrowser();

describe("the console's Changes", () => {
  test("shows, compares, undoes, discards and applies an agent's work", async (tab) => {
    const { install, page } = tab;
    const { admin } = tab.server;
    const path = await withAgent(tab, "c", await reviewMount(install));
    const onHost = (name) => fs.existsSync(install.path(`repo/${name}`));
    const file = (name) => page.getByRole("article", { name, exact: true });
    const script = `cd /repo; rm lib/l; touch a.log dropped; echo 'run it' >.envrc
      printf '<img data-planted src=x>\\342\\200\\256\\n' >src/x`;
    await runTurn(admin, path, ["sh", script]);
    await runTurn(admin, path, ["sh", "touch /repo/undone"]);
    await tab.enter("timeline");
    await tab.press("Undo this turn", tab.entry("outcome").last());
    await tab.confirm("Undo");
    await tab.entry("outcome").first().getByRole("button", { name: "Undo this turn" }).waitFor();

    await tab.link("Changes").click();
    await tab.shows("1 deleted, 1 modified, 2 added");
    await tab.shows("<img data-planted src=x>U+202E", file("src/x"));
    await tab.shows("sensitive", file(".envrc"));
    assert.equal(await page.locator("[data-planted]").count(), 0);

    await tab.press("Fork c");
    await tab.confirm("Fork", { "Id of the copy": "other" });
    await admin.exec("/v1/conversations/other", "echo its own way >/repo/src/x");
    await tab.link("Changes").click();
    await tab.press("Compare");
    await file("src/x")
      .filter({ hasText: /other.*its own way.*c.*data-planted/ })
      .waitFor();
    await tab.link("c").click();

    await tab.press("Discard dropped");
    await tab.confirm("Discard");
    await tab.press("Apply as a branch");
    await tab.confirm("Make the branch", { Branch: "try" });
    await tab.shows("Made the branch try");
    assert.equal(await inRepo(install, "git show try:.envrc"), "run it\n");
    assert.ok(onHost("lib/l"));

    await tab.press("Apply all");
    await tab.confirm("Apply");
    await tab.shows("Applied 2 changes. Left in the sandbox: 2 files.");
    assert.deepEqual(["lib/l", ".envrc", "dropped", "undone"].filter(onHost), []);
    await tab.press("Apply .envrc");
    await tab.confirm("Apply");
    assert.ok(onHost(".envrc"));
  });
});
