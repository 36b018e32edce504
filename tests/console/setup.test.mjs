import assert from "node:assert/strict";
import { describe } from "node:test";

import { agent, connecting, steps } from "../e2e/support/agent.mjs";
import { entriesOf, versioned } from "../e2e/support/bundles.mjs";
import { BUSYBOX, tar } from "../e2e/support/images.mjs";
import { Client } from "../e2e/support/server.mjs";
import { asFile, inBrowser } from "./support/console.mjs";
import { runTurn, withAgent } from "./support/scene.mjs";

const test = inBrowser();

describe("the console's setup", () => {
  test("marks an environment's error at its line, and saves over no other edit", async (tab) => {
    const { admin } = tab.server;
    const scripts = [];
    tab.page.on("request", (request) => scripts.push(request.url()));
    await tab.signIn();
    await tab.link("Environments").click();
    await tab.row("built in").waitFor();
    assert.doesNotMatch(scripts.join(), /TomlEditor|TerminalView/);
    await tab.link("New environment").click();
    await tab.field("Name").fill("web");
    await tab.edit("[network]\nalow = []\n# The end");
    assert.match(scripts.join(), /TomlEditor/);
    await tab.shows("Line 2: unknown key");
    const marked = await tab.page.locator(".cm-lintRange-error").allInnerTexts();
    assert.equal(marked.join(""), "alow = []");

    await tab.edit(
      '# A key\n[[network.inject]]\nhost = "app.test"\nheader = "x-key"\nvalue = "${secret:gone}"',
    );
    await tab.shows(/Line 5: .*no secret 'gone'/);
    await tab.shows("store it on the Secrets page");
    await tab.field("Name").press("Enter");
    await tab.link("Secrets").click();
    await tab.page.goBack();
    await tab.page.reload();
    await tab.shows(/Line 5: .*no secret 'gone'/);

    const source = '[network]\nallow = ["app.test"]';
    await tab.edit(source);
    await tab.shows("app.test, ports 80 and 443");
    assert.equal((await admin.call("GET", "/v1/environments/web")).status, 404);
    await tab.press("Save");
    await tab.heading("Environment web").waitFor();
    assert.equal((await admin.ok("GET", "/v1/environments/web")).source, source);

    await admin.ok("PUT", "/v1/environments/web", "# Someone else's");
    await tab.edit("# Mine");
    await tab.press("Save");
    await tab.shows("web is stored as revision 2");
    assert.equal((await admin.ok("GET", "/v1/environments/web")).source, "# Someone else's");
  });

  test("keeps a file's place when it saves, and names the sandboxes with old mounts", async (tab) => {
    const { install } = tab;
    const source = 'name = "own"\n[[mounts]]\nsource = "."\ntarget = "/project"\nmode = "rw"\n';
    await install.host("mkdir project");
    await install.json("env", "apply", install.write("project/own.toml", source));
    await tab.signIn();
    await tab.go("environment", { name: "own" });
    await tab.edit(`# Edited\n${source}`);
    await tab.press("Save");
    await tab.shows("Revision 2");
    const write = (name) => install.bash(`echo >>/project/${name}`, "-c", "c", "-e", "own");
    assert.deepEqual([(await write("other")).status, (await write("own.toml")).status], [0, 1]);

    await tab.edit(source.replace('"rw"', '"ro"'));
    await tab.press("Save");
    await tab.shows("still have an earlier revision's mounts");
    await tab.link("c").click();
    await tab.shows("keeps the old ones until it sleeps");
  });

  test("stores a secret that it never shows, and shows a token once", async (tab) => {
    await tab.signIn();
    await tab.link("Secrets").click();
    await tab.press("New secret");
    await tab.confirm("Store", { Name: "api", Value: "made-up-value\nsecond line" });
    await tab.row("${secret:api}").waitFor();
    assert.ok(!(await tab.page.content()).includes("made-up-value"));
    const inject = { host: "app.test", header: "x-key", value: "${secret:api}" };
    const refused = await tab.server.admin.call("PUT", "/v1/environments/e", {
      network: { allow: ["app.test"], inject: [inject] },
    });
    assert.match(refused.body.error.message, /has a line break/);
    await tab.press("Delete api");
    await tab.shows("No environment names it.");
    await tab.confirm("Delete");
    await tab.shows("carrel secret set NAME");

    await tab.link("Tokens").click();
    await tab.press("New token");
    await tab.field("Grants").fill("shell, lint_*");
    await tab.page.reload();
    await tab.press("New token");
    await tab.field("Tenant").fill("acme");
    await tab.field("Label").fill("<b>Nightly</b> é");
    await tab.page.getByRole("button", { name: "Create" }).dblclick();
    await tab.press("Copy");
    const { tokens } = await tab.server.admin.ok("GET", "/v1/tokens");
    assert.equal(tokens.filter((each) => each.tenant === "acme").length, 1);
    const made = new Client(tab.server.url, await tab.page.getByText(/^carrel_/).innerText());
    const { id, tenant, admin, grants } = await made.ok("GET", "/v1/session");
    assert.deepEqual([tenant, admin, grants], ["acme", false, ["shell", "lint_*"]]);
    await tab.press("Hide it");
    await tab.row("<b>Nightly</b> é").waitFor();
    await tab.press(`Revoke ${id}`);
    await tab.confirm("Revoke");
    assert.ok(!(await tab.page.content()).includes(made.token));
    assert.equal((await made.call("GET", "/v1/session")).status, 401);
  });

  test("adds and removes images and bundles", async (tab) => {
    await tab.signIn();
    for (const [page, add, name, entries, none] of [
      ["Images", "Import", "base:1", BUSYBOX, "No image is stored yet."],
      ["Bundles", "Push", "lint:1", entriesOf(versioned("lint", "1")), "No bundles yet."],
    ]) {
      await tab.link(page).click();
      await tab.press(add);
      await tab.confirm(add, { Name: name, Archive: asFile("a.tar", tar(entries)) });
      await tab.press(`Remove ${name}`);
      await tab.confirm("Remove");
      await tab.shows(none);
    }
  });

  test("counts nodes, starts and outcomes in the overview", async (tab) => {
    const path = await withAgent(tab, "c");
    await runTurn(tab.server.admin, path, ["say", "Done."]);
    await runTurn(tab.server.admin, path, ["say", "Done."]);
    await runTurn(tab.server.admin, path, ["sh", "curl -s db.test"]);
    const { pending } = await runTurn(tab.server.admin, path, connecting("mail"));
    await tab.server.admin.ok("POST", `${path}/calls/${pending[0].call}/result`, { result: "ok" });
    const plain = tab.install.write("plain.toml", agent(tab.install));
    await tab.install.run(["run", "-e", plain, steps(["say", "Without a conversation."])]);
    assert.equal((await tab.install.json("ls")).length, 1);
    const counted = await tab.server.admin.ok("GET", "/v1/overview");
    await tab.server.admin.ok("DELETE", path);
    assert.deepEqual((await tab.server.admin.ok("GET", "/v1/overview")).outcomes, counted.outcomes);
    assert.equal(counted.turns, 5);
    await tab.signIn();
    await tab.link("Overview").click();
    await tab.row("ready").waitFor();
    await tab.shows(/^2 starts on the node/);
    const legend = await tab.page.locator(".legend li").allInnerTexts();
    assert.deepEqual(legend, ["1 blocked", "4 completed"]);
    await tab.press("Show what takes the room");
    await tab.row("other").waitFor();
  });
});
