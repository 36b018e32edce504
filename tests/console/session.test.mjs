import assert from "node:assert/strict";
import { describe } from "node:test";

import { website } from "../e2e/support/boundary.mjs";
import { until } from "../e2e/support/install.mjs";
import { Client, serve } from "../e2e/support/server.mjs";
import { inBrowser } from "./support/console.mjs";

const test = inBrowser();

const tokenOf = (tab) => tab.page.evaluate(() => window.sessionStorage.getItem("carrel.token"));
const statusWith = async (tab, token) =>
  (await new Client(tab.server.url, token).call("GET", "/v1/session")).status;

describe("a session of the console", () => {
  test("begins with a link that works once, and leaves no secret in a URL", async (tab) => {
    const urls = [];
    tab.page.on("request", (request) => urls.push(request.url()));
    const link = await tab.signIn();
    const token = await tokenOf(tab);
    await tab.page.reload();
    await tab.heading("Conversations").waitFor();
    const devTools = await tab.page.context().newCDPSession(tab.page);
    const { entries } = await devTools.send("Page.getNavigationHistory");
    const seen = [...urls, ...entries.map(({ url }) => url)].join("\n");
    assert.ok(!seen.includes(token) && !seen.includes(link.split("#code=")[1]), seen);
    assert.deepEqual(await tab.page.context().cookies(), []);

    const second = await tab.page.context().newPage();
    await second.goto(link);
    await tab.shows("That sign-in link has expired or was already used.", second);

    await tab.press("Sign out");
    await tab.confirm("Sign out");
    await tab.heading("Sign in to Carrel").waitFor();
    assert.deepEqual([await tokenOf(tab), await statusWith(tab, token)], [null, 401]);
  });

  test("outlasts a used link, says whose it is, and ends with every token of its links", async (tab) => {
    await tab.server.admin.ok("PUT", "/v1/environments/support", {});
    await tab.server.admin.ok("PUT", "/v1/environments/private", {});
    await tab.server.admin.ok("PUT", "/v1/conversations/ours?tenant=acme", {
      environment: "support",
    });
    const used = await tab.signIn("--tenant", "acme");
    await tab.link("ours").waitFor();
    const first = await tokenOf(tab);
    const { environments } = await new Client(tab.server.url, first).ok("GET", "/v1/session");
    assert.deepEqual(environments, ["default", "support"]);
    await tab.signIn();
    await tab.shows(/^Admin$/);
    const token = await tokenOf(tab);
    await tab.page.goto(used);
    await tab.shows(/already used\. This tab is still signed in as an admin/);
    await tab.press("Dismiss");
    await tab.page.getByRole("alert").waitFor({ state: "detached" });
    assert.equal(await tokenOf(tab), token);
    await tab.press("Sign out");
    await tab.confirm("Sign out");
    assert.deepEqual([await statusWith(tab, first), await statusWith(tab, token)], [401, 401]);
  });

  test("takes a pasted token, sees only its tenant, and ends when that is revoked", async (tab) => {
    const acme = await tab.server.as("--tenant", "acme");
    await acme.conversation("ours");
    await tab.server.admin.conversation("private");
    const paste = async (token) => {
      await tab.field("Or paste a token").fill(token);
      await tab.press("Sign in");
    };
    await tab.page.goto(tab.server.url);
    await paste("carrel_wrong");
    await tab.page.getByRole("alert").waitFor();
    await paste(acme.token);
    await tab.link("ours").waitFor();
    assert.deepEqual([await tab.link("private").count(), await tab.link("Tokens").count()], [0, 0]);
    await tab.go("conversation", { id: "private", tenant: "default" });
    await tab.shows("There is no such conversation.");

    await tab.press("Sign out");
    await tab.confirm("Sign out");
    assert.equal(await statusWith(tab, acme.token), 200);
    await paste(acme.token);
    await tab.shows("Tenant acme");
    await tab.go("conversation", { id: "ours" });
    await tab.field("Prompt").fill("Half a thought");
    await tab.server.admin.ok("DELETE", `/v1/tokens/${acme.id}`);
    await tab.shows("Your session has expired or was revoked.");
    await tab.signIn("--tenant", "acme");
    await tab.link("ours").click();
    assert.equal(await tab.field("Prompt").inputValue(), "Half a thought");
  });

  test("shows a lost connection, and then what happened meanwhile, once", async (tab) => {
    const { install, server } = tab;
    await install.output(": before", "-c", "c");
    await tab.signIn();
    await tab.link("c").click();
    const live = tab.page.getByText("live", { exact: true });
    await live.waitFor();

    await install.run(["stop"]);
    await tab.shows("Connection lost.");
    assert.equal(await live.count(), 0);
    await install.output(": meanwhile", "-c", "c");
    await serve(install, "--listen", `127.0.0.1:${server.port}`);
    await tab.page.getByText("Connection lost.").waitFor({ state: "detached" });
    await live.waitFor();
    await install.output(": after", "-c", "c");
    await tab.entry("command", "after").waitFor();
    const commands = await tab.entry("command").locator(".exact").allInnerTexts();
    assert.deepEqual(commands.join().match(/: \w+/g), [": before", ": meanwhile", ": after"]);
  });

  test("can be neither framed nor called by another site", async (tab) => {
    const { url, admin } = tab.server;
    const site = await website(tab.install, (_, response) =>
      response
        .setHeader("content-type", "text/html")
        .end(`<iframe src="${url}/console/"></iframe>`),
    );
    const other = await tab.page.context().newPage();
    let complaints = "";
    other.on("console", (message) => (complaints += message.text()));
    await other.goto(`http://127.0.0.1:${site.port}/`);
    await until("the frame is refused", () => complaints.includes("frame-ancestors"));

    const called = await other.evaluate(
      ([address, headers]) =>
        fetch(address, { method: "PUT", headers }).then(
          () => "answered",
          () => "refused",
        ),
      [`${url}/v1/conversations/c`, admin.headers],
    );
    assert.equal(called, "refused");
    assert.deepEqual((await admin.ok("GET", "/v1/conversations")).conversations, []);
  });
});
