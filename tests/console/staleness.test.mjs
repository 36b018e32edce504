import assert from "node:assert/strict";
import { describe } from "node:test";

import { steps } from "../e2e/support/agent.mjs";
import { serve } from "../e2e/support/server.mjs";
import { inBrowser } from "./support/console.mjs";
import { askingFor, serveWorkspace, untilAsked, withAgent } from "./support/scene.mjs";

const test = inBrowser();

const cardOf = (tab, target) => tab.page.getByRole("article", { name: `Request for ${target}` });

const request = (kind, target, second) => ({
  id: target,
  status: "pending",
  tenant: "default",
  conversation: "c",
  environment: "default",
  kind,
  target,
  arguments: null,
  caveat: null,
  reason: "",
  cause: null,
  created: `2026-01-01T00:00:0${second}Z`,
  expires: "2100-01-01T00:00:00Z",
});

/** Opens a conversation, with `waiting()` in place of the daemon's requests. */
async function openWithRequests(tab, waiting) {
  await tab.server.admin.conversation("c");
  await tab.page.route("**/v1/approvals?*", (route) =>
    route.fulfill({ json: { approvals: waiting(), next_cursor: null } }),
  );
  await tab.signIn();
  await tab.link("c").click();
}

/** Shows the sandbox's web server in the Ports tab. */
async function preview(tab) {
  const path = await tab.server.admin.conversation("c");
  await serveWorkspace(tab.server.admin, path);
  await tab.signIn();
  await tab.go("conversation", { id: "c", tab: "ports" });
  await tab.press("8000");
  await tab.shows("Directory listing", tab.page.frameLocator("iframe"));
  return path;
}

describe("a request's card", () => {
  test("keeps its place while others arrive and are settled", async (tab) => {
    const [a, b, c] = ["a.test", "b.test", "c.test"].map((host, at) =>
      request("network", host, at),
    );
    let waiting = [a];
    await openWithRequests(tab, () => waiting);
    const placeOf = ({ target }) => cardOf(tab, target).boundingBox();
    const first = await placeOf(a);
    waiting = [c, b, a];
    const before = [first, await placeOf(b), await placeOf(c)];
    assert.ok(before[0].y < before[1].y && before[1].y < before[2].y);

    waiting = [c, a];
    await tab.shows("It no longer waits.", cardOf(tab, b.target));
    assert.deepEqual(await Promise.all([a, b, c].map(placeOf)), before);
    const send = await tab.page.getByRole("button", { name: "Send" }).boundingBox();
    assert.ok(send.y + send.height < tab.page.viewportSize().height);
    await tab.press("Clear settled requests");
    assert.deepEqual(await tab.page.locator(".target").allInnerTexts(), [a.target, c.target]);
  });

  test("says for how long, and from where", async (tab) => {
    const cases = [
      ["network", "a.test", /from the machine that runs Carrel.*rest of the conversation/],
      ["path", "/data", /^An approval opens it for the rest of the conversation/],
      ["tool", "refund", "for this one call"],
    ];
    await openWithRequests(tab, () => cases.map(([kind, target]) => request(kind, target, 0)));
    for (const [, target, scope] of cases) await tab.shows(scope, cardOf(tab, target));
  });
});

describe("what has ended", () => {
  test("includes a request whose daemon died, and the turn that failed with it", async (tab) => {
    const { install, server } = tab;
    const path = await withAgent(tab, "c");
    await untilAsked(server.admin, path, steps(askingFor("network", "db.test", "Please.")));
    await tab.signIn();
    await tab.link("c").click();
    await tab.entry("approval", "pending").waitFor();
    const cut = assert.rejects(server.admin.exec(path, "sleep 600"));
    await tab.entry("command", "no result yet").waitFor();
    server.child.kill("SIGKILL");
    await cut;
    await tab.shows("Connection lost.");
    await serve(install, "--listen", `127.0.0.1:${server.port}`);
    await tab.entry("approval", "no longer waits").waitFor();
    await tab.entry("outcome", "the daemon ended during the turn").waitFor();
    assert.equal(await tab.entry("failure").count(), 0);
    await tab.entry("command", "sleep 600 ended without a result").waitFor();
  });

  test("includes a connection to a port, and a preview from before a sleep", async (tab) => {
    const { admin } = tab.server;
    const path = await preview(tab);
    await admin.ok("GET", `${path}/ports/8000/`);
    // The page must not see the sleep, as when it falls between two polls.
    const awake = await admin.ok("GET", path);
    await tab.page.route(
      ({ pathname }) => pathname === path,
      (route) => route.fulfill({ json: awake }),
    );
    await admin.ok("POST", `${path}/sleep`);
    await admin.exec(path, "true");
    await tab.page.unrouteAll();
    await tab.page.locator("iframe").waitFor({ state: "detached" });

    await tab.link("Timeline").click();
    assert.doesNotMatch(await tab.entry("port", "8000").first().innerText(), /no result/);
  });

  test("is not woken by a preview's link", async (tab) => {
    const { admin } = tab.server;
    const path = await preview(tab);
    const link = await tab.page.locator("iframe").getAttribute("src");
    await admin.ok("POST", `${path}/sleep`);
    await tab.shows("no server listens");
    assert.equal((await tab.page.goto(link)).status(), 502);
    const { state, generation } = await admin.ok("GET", path);
    assert.deepEqual([state, generation], ["asleep", 1]);
  });
});
