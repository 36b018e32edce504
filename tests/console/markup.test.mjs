import assert from "node:assert/strict";
import { describe } from "node:test";

import { connecting, steps } from "../e2e/support/agent.mjs";
import { mount, website } from "../e2e/support/boundary.mjs";
import { httpTool, table } from "../e2e/support/upstream.mjs";
import { inBrowser } from "./support/console.mjs";
import { askingFor, runTurn, untilAsked, withAgent } from "./support/scene.mjs";

const test = inBrowser();

/** Markup for one field. It has no slash, so that it can be a file's name. */
const markup = (field) => `<img data-planted src=x onerror=ran=1><script>ran=1;${field}`;

/** The policy would stop the script anyway, so the lack of the elements is what counts. */
async function assertText(tab, ...fields) {
  for (const field of fields)
    await tab.page.getByText(markup(field)).first().waitFor({ state: "attached" });
  assert.equal(await tab.page.locator("[data-planted], body script").count(), 0);
  assert.equal(await tab.page.evaluate(() => window.ran), undefined);
}

describe("markup from a sandbox or a model", () => {
  test("stays text in turns, requests, denials and tools", async (tab) => {
    const { install, server } = tab;
    const { admin } = server;
    const id = `${markup("id")}</script>/%2F?#&`;
    const site = await website(install, (_, response) => response.end(markup("result")));
    await install.host("mkdir ref");
    const failing = ["python3", "-c", `import sys; sys.exit("${markup("missing")}")`];
    const path = await withAgent(
      tab,
      id,
      mount(install.path("ref"), "/ref"),
      table("tools", { ask: ["guarded"], optional: ["broken_*"] }),
      httpTool("lookup", site.port, { description: markup("description") }),
      httpTool("guarded", site.port),
      table("tools.mcp.broken", { command: failing, run_in: "sandbox" }),
    );
    await admin.exec(path, `: '${markup("command")}'`);
    await runTurn(
      admin,
      path,
      ["say", markup("message")],
      ["sh", `echo '${markup("output")}'; touch '/ref/${markup("target")}'`],
      ["call", ["lookup", { q: markup("arguments") }]],
    );
    await runTurn(admin, path, ["complain", markup("stderr")], ["die", 1]);
    const waiting = await untilAsked(
      admin,
      path,
      steps(
        askingFor("path", `/ref/${markup("asked")}`, markup("reason")),
        ["call", ["guarded", { q: markup("guarded") }]],
        connecting(markup("pending")),
      ),
    );

    await tab.signIn();
    await assertText(tab, "id");
    await tab.link("Approvals 1").click();
    await assertText(tab, "id", "asked", "reason");
    await admin.ok("POST", `/v1/approvals/${waiting.id}/deny`);
    await assertText(tab, "guarded");
    await tab.press("Deny", tab.page.getByRole("article", { name: "Request for guarded" }));
    await tab.link(id).first().click();
    await tab.shows(markup("pending"), tab.page.getByRole("form", { name: "Answer connect" }));
    // Prompts quote every field, so each is looked for in the entry that is its own.
    for (const [type, field] of [
      ["command", "command"],
      ["text", "message"],
      ["tool_call", "output"],
      ["tool_call", "arguments"],
      ["tool_call", "result"],
      ["denial", "target"],
      ["outcome", "target"],
      ["outcome", "stderr"],
      ["approval", "asked"],
      ["approval", "reason"],
      ["outcome", "missing"],
    ])
      await tab.entry(type, markup(field)).first().waitFor();
    await assertText(tab, "id");
    for (const [view, field] of [
      ["Denials", "target"],
      ["Tools", "description"],
      ["Tools", "missing"],
    ]) {
      await tab.link(view).click();
      await tab.row(markup(field)).waitFor();
      await assertText(tab);
    }
    await tab.page.getByRole("button", { name: "Remove" }).click();
    await tab.shows(id, tab.page.getByRole("dialog"));
    await assertText(tab);
  });

  test("stays text in files and the terminal, and hides no character of a name", async (tab) => {
    const { admin } = tab.server;
    const path = await admin.conversation("c");
    const put = (name, body) =>
      admin.ok("PUT", `${path}/files?path=${encodeURIComponent(name)}`, body);
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" data-planted="" onload="ran=1"/>';
    await put(`${markup("folder")}/${markup("name")}.html`, markup("content"));
    await put("drawing.svg", svg);
    await put("invoice\u202Efdp.sh", "x");
    const link = "\x1b]8;;javascript:ran=1\x07a link\x1b]8;;\x07";
    await put(
      "screen",
      `\x1b]0;retitled\x07${link}\n\x1b[38;2;9;250;9m${markup("screen")}\x1b[m\n`,
    );

    await tab.signIn();
    await tab.go("conversation", { id: "c", tab: "files" });
    await tab.row("invoiceU+202Efdp.sh").waitFor();
    await tab.press("drawing.svg");
    await tab.shows(svg);
    await assertText(tab);
    await tab.press("workspace");
    await tab.press(`${markup("folder")}/`);
    await tab.press(`${markup("name")}.html`);
    await assertText(tab, "folder", "name", "content");

    await tab.link("Terminal").click();
    await tab.press("Open a terminal");
    await tab.type("cat screen");
    const printed = tab.page.locator(".xterm").getByText(markup("screen"));
    const colour = await printed.evaluate((span) => window.getComputedStyle(span).color);
    assert.equal(colour, "rgb(9, 250, 9)");
    await assertText(tab);
    assert.equal(await tab.page.title(), "c · Carrel");
  });

  test("cannot lead a call to another route through an id of dots", async (tab) => {
    await tab.server.admin.conversation("events");
    await tab.signIn();
    await tab.go("conversation", { id: "." });
    await tab.shows('a browser cannot address a conversation named "."');
  });
});
