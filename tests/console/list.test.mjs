import assert from "node:assert/strict";
import { describe } from "node:test";
import { isDeepStrictEqual } from "node:util";

import { until } from "../e2e/support/install.mjs";
import { inBrowser } from "./support/console.mjs";

const test = inBrowser();

const lists = (tab, ...ids) =>
  until(`the list is ${ids}`, async () =>
    isDeepStrictEqual(await tab.page.locator("td a").allInnerTexts(), ids),
  );

describe("the console's list", () => {
  test("is live, and narrows by id, state, environment and tenant", async (tab) => {
    const { admin } = tab.server;
    await admin.ok("PUT", "/v1/environments/other", {});
    await tab.signIn();
    await tab.shows("carrel exec -c my-project");
    await (await tab.server.as("--tenant", "acme")).conversation("theirs");
    await admin.exec(await admin.conversation("busy"), "true");
    await admin.conversation("idle", { environment: "other" });
    await lists(tab, "theirs", "busy", "idle");

    await tab.field("Search ids").pressSequentially(" DL ");
    await lists(tab, "idle");
    await tab.field("Search ids").clear();
    await tab.field("State").selectOption("running");
    await lists(tab, "busy");
    await tab.field("State").selectOption("");
    await tab.field("Environment").selectOption("other");
    await lists(tab, "idle");
    await tab.field("Environment").selectOption("");
    await tab.field("Tenant").fill("acme");
    await lists(tab, "theirs");
  });

  test("tells E2B's snapshots and paused sandboxes from those that sleep", async (tab) => {
    const { admin } = tab.server;
    const post = async (path, body) => {
      const headers = { "x-api-key": admin.token, "content-type": "application/json" };
      const response = await fetch(tab.server.url + path, {
        method: "POST",
        headers,
        body: JSON.stringify(body),
      });
      assert.ok(response.ok, path);
      return response;
    };
    const { sandboxID } = await (await post("/sandboxes", { templateID: "base" })).json();
    await post(`/sandboxes/${sandboxID}/snapshots`, {});
    await post(`/sandboxes/${sandboxID}/pause`, {});
    await tab.signIn();
    await tab.shows("paused", tab.row(sandboxID));
    const snapshot = tab.row("snapshot");
    await snapshot.waitFor();
    assert.deepEqual(await snapshot.getByRole("button").allInnerTexts(), ["Fork", "Remove"]);
    await snapshot.getByRole("link").click();
    await tab.shows("Fork it to work in a copy.");
    await tab.shows(/^live$/);
    assert.equal(await tab.link("Terminal").or(tab.field("Prompt")).count(), 0);
  });

  test("says that a new conversation's id exists already", async (tab) => {
    await tab.server.admin.ok("PUT", "/v1/environments/other", {});
    await tab.server.admin.conversation("same");
    await tab.server.admin.conversation("differs", { environment: "other" });
    await tab.signIn();
    await tab.press("New conversation");
    for (const id of ["same", "differs"]) {
      await tab.page.getByRole("dialog").getByLabel("Id").fill(id);
      await tab.press("Create");
      await tab.shows(`The conversation "${id}" exists already.`);
    }
    await tab.confirm("Create", { Id: " fresh " });
    await tab.server.admin.ok("GET", "/v1/conversations/fresh");
  });

  test("pages", async (tab) => {
    const ids = Array.from({ length: 52 }, (_, index) => `c${100 + index}`);
    await Promise.all(ids.map((id) => tab.server.admin.conversation(id)));
    await tab.signIn();
    await lists(tab, ...ids.slice(0, 50));
    await tab.press("Next");
    await lists(tab, ...ids.slice(50));
    await tab.link("c151").click();
    await tab.page.goBack();
    await lists(tab, ...ids.slice(50));
    await tab.press("Previous");
    await lists(tab, ...ids.slice(0, 50));
  });

  test("forks and removes in the row's own tenant, and only once confirmed", async (tab) => {
    const acme = await tab.server.as("--tenant", "acme");
    const idsOf = async (client) =>
      (await client.ok("GET", "/v1/conversations")).conversations.map(({ id }) => id);
    await tab.server.admin.conversation("c");
    await acme.exec(await acme.conversation("c"), "echo theirs >f");
    await tab.signIn();
    await tab.press("Fork c", tab.row("acme"));
    await tab.field("Id of the copy").fill("..");
    await tab.press("Fork", tab.page.getByRole("dialog"));
    await tab.shows("a browser cannot address");
    await tab.confirm("Fork", { "Id of the copy": "copy" });
    assert.equal((await acme.exec("/v1/conversations/copy", "cat f")).stdout, "theirs\n");

    await tab.link("Conversations").click();
    await tab.press("Remove c", tab.row("acme"));
    await tab.confirm("Cancel");
    assert.deepEqual(await idsOf(acme), ["c", "copy"]);
    await tab.press("Remove c", tab.row("acme"));
    await tab.confirm("Remove");
    assert.deepEqual([await idsOf(acme), await idsOf(tab.server.admin)], [["copy"], ["c"]]);
  });
});
