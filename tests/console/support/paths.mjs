// The main paths, which must work however the console is reached.
import assert from "node:assert/strict";
import fs from "node:fs";

import { steps } from "../../e2e/support/agent.mjs";
import { reviewMount, withAgent } from "./scene.mjs";

const APP = new URL("app.py", import.meta.url);

/** Serves app.py on these ports of the sandbox. */
export async function serveApp(client, path, ...ports) {
  await client.ok("PUT", `${path}/files?path=/tmp/app.py`, fs.readFileSync(APP));
  for (const port of ports)
    await client.exec(
      path,
      `python3 /tmp/app.py ${port} >/dev/null 2>&1 &
       until curl -so /dev/null 127.0.0.1:${port}; do sleep 0.05; done`,
    );
}

/** `place` is a page, or the frame of one. */
export async function signInToApp(tab, place, name) {
  await tab.shows("Hello, stranger. Visit 1.", place);
  // Playwright cannot type into a frame of another site in Firefox.
  await place.getByLabel("Name").evaluate((field, value) => {
    field.value = value;
    field.form.requestSubmit();
  }, name);
  await tab.shows(`Hello, ${name}. Visit 2.`, place);
}

/** A turn, a terminal that outlasts a reload, a preview with a sign-in, and a review. */
export async function followMainPaths(tab) {
  const { install, server, page } = tab;
  const path = await withAgent(tab, "c", await reviewMount(install));
  await tab.signIn();
  await tab.link("c").click();
  await tab.prompt(steps(["sh", "echo reviewed >/repo/src/x"], ["say", "Changed it."]));
  await tab.entry("outcome", "To review: 1 modified").waitFor();

  await tab.link("Terminal").click();
  await tab.press("Open a terminal");
  await tab.shows("$", page.locator(".xterm"));
  await page.keyboard.type("echo $((6 * 7))-typed\n");
  await tab.shows("42-typed");
  await page.reload();
  await tab.shows("42-typed");
  await page.keyboard.type("exit 3\n");
  await tab.shows("The shell ended with status 3.");

  await serveApp(server.admin, path, 8000);
  await tab.link("Ports").click();
  await tab.press("8000");
  await signInToApp(tab, page.frameLocator("iframe"), "Ada");

  await tab.link("Changes").click();
  await tab.shows("reviewed", page.locator(".diff-code-insert"));
  await tab.press("Apply all");
  await tab.confirm("Apply");
  await tab.shows("There is nothing to review.");
  assert.equal(fs.readFileSync(install.path("repo/src/x"), "utf8"), "reviewed\n");
}
