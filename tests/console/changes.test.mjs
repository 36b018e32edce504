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

    await tab.link("Terminal").click();
    await tab.page.getByRole("button", { name: /open a terminal/i }).click();
    await tab.type("echo $((6 * 7))-typed");
    await tab.shows("42-typed", tab.page.locator(".xterm"));
    const [{ job }] = (await admin.ok("GET", `${path}/jobs`)).jobs;
    await tab.link("Changes").click();
    await tab.press("Apply all");
    await tab.press("Apply", tab.page.getByRole("dialog"));
    await tab.shows("Hint: nothing was changed; stop its terminals");
    await tab.shows(`The terminal ${job} is running`);
    await tab.link("Stop it under Jobs").click();
    await tab.press(`Stop ${job}`);
    await tab.confirm("Stop");
    await tab.shows("stopped", tab.row(job));
    await admin.ok("POST", `${path}/notices/ack`, {
      ids: (await admin.ok("GET", `${path}/notices?audience=user`)).notices.map(({ id }) => id),
    });

    await tab.link("Changes").click();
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
    await tab.shows(/Pending notice.*ended earlier, to discard one or more changes/);
    assert.deepEqual(["lib/l", ".envrc", "dropped", "undone"].filter(onHost), []);
    await tab.press("Apply .envrc");
    await tab.confirm("Apply");
    assert.ok(onHost(".envrc"));
  });
});
