import assert from "node:assert/strict";
import { describe } from "node:test";

import { connecting, steps } from "../e2e/support/agent.mjs";
import { website } from "../e2e/support/boundary.mjs";
import { until } from "../e2e/support/install.mjs";
import { asFile, inBrowser } from "./support/console.mjs";
import { askingFor, runTurn, untilAsked, withAgent } from "./support/scene.mjs";

const test = inBrowser();

const PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

describe("a conversation in the console", () => {
  test("goes from a terminal and an upload, past a block, to a reset", async (tab) => {
    const site = await website(tab.install);
    const target = `app.test:${site.port}`;
    const path = await withAgent(tab, "c");
    const { admin } = tab.server;
    await tab.signIn();
    await tab.link("c").click();

    await tab.link("Terminal").click();
    await tab.press("Wake it and open a terminal");
    await tab.type("echo $((6 * 7))-typed | tee note");
    await tab.shows("42-typed", tab.page.locator(".xterm"));
    await tab.type("kept=in-the-shell");
    await tab.link("Approvals").click();
    await tab.page.goBack();
    await tab.page.reload();
    await tab.shows("42-typed", tab.page.locator(".xterm"));
    await tab.type("echo still-$kept");
    await tab.shows("still-in-the-shell", tab.page.locator(".xterm"));

    await tab.link("Files").click();
    await tab.row("note").waitFor();
    await tab.upload(asFile("data.csv", "a,b\n"));
    await tab.row("data.csv").waitFor();
    assert.equal((await admin.exec(path, "cat note data.csv")).stdout, "42-typed\na,b\n");

    await tab.link("Timeline").click();
    const fetching = ["sh", `curl -sf http://${target}/`];
    await tab.prompt(steps(fetching));
    await tab.entry("outcome", /blocked permission_required.*app\.test.*unresolved/).waitFor();
    assert.equal(site.requests.length, 0);

    await tab.prompt(steps(askingFor("network", target, "To fetch it."), fetching));
    await tab.link("Approvals 1").click();
    const request = tab.page.getByRole("article", { name: `Request for ${target}` });
    assert.match(await request.innerText(), /agent's words.*To fetch it\..*\d:\d\d left/s);
    await tab.press("Approve");
    await tab.shows("approved", request);
    await request.getByRole("link").click();
    await tab.entry("outcome", "completed").waitFor();
    await tab.entry("tool_call", /curl.* ok .*served/s).waitFor();
    assert.equal(site.requests.length, 1);

    await tab.press("Reset c");
    await tab.shows("its files are deleted");
    await tab.confirm("Reset");
    await tab.entry("notice", "sandbox_reset").waitFor();
    await tab.shows(/Pending notice sandbox_reset/);
  });

  test("is neither woken nor relieved of a notice by being looked at", async (tab) => {
    const { admin } = tab.server;
    const path = await admin.conversation("c");
    await admin.exec(path, "touch kept");
    await admin.ok("POST", `${path}/sleep`);
    const observe = () =>
      Promise.all(["", "/notices", "/events"].map((route) => admin.ok("GET", path + route)));
    const before = await observe();

    await tab.signIn();
    await tab.link("c").click();
    await tab.shows(/Pending notice sandbox_restarted/);
    await tab.shows("not running", tab.page.getByRole("figure", { name: "Memory" }));
    for (const [name, text] of [
      ["Terminal", "Wake it and open a terminal"],
      ["Changes", "no review mount"],
      ["Jobs", "It has had no job."],
      ["Hosts", "It has reached no host."],
      ["Snapshots", "It has no snapshot."],
      ["Ports", "no server listens"],
      ["Tools", "Wake it and list its tools"],
      ["Denials", "No denial is recorded."],
      ["Files", "Wake it and list its files"],
    ]) {
      await tab.link(name).click();
      await tab.shows(text);
    }
    assert.deepEqual(await observe(), before);

    await tab.press("Wake it and list its files");
    await tab.row("kept").waitFor();
    await admin.exec(path, "sleep 600 >/dev/null 2>&1 &");
    await tab.shows(/\d [KM]iB/, tab.page.getByRole("figure", { name: "Memory" }));
    await tab.press("Sleep c");
    await tab.confirm("Sleep");
    await tab.shows("Wake it and list its files");
    const { state, generation } = await admin.ok("GET", path);
    assert.deepEqual([state, generation], ["asleep", 2]);
  });

  test("streams a turn, cancels it, and answers a client tool", async (tab) => {
    const path = await withAgent(tab, "c");
    await tab.signIn();
    await tab.link("c").click();
    await tab.prompt(steps(["say", "One, "], ["wait", "/tmp/a"], ["say", "two."], ["wait", "/b"]));
    await tab.entry("text", /One,$/).waitFor();
    await tab.server.admin.exec(path, "touch /tmp/a");
    await tab.entry("text", "One, two.").waitFor();
    await tab.press("Cancel the turn");
    await tab.entry("outcome", "cancelled").waitFor();

    await tab.prompt(
      steps(["call", ["connect", { service: "calendar", id: 0 }]]).replace(
        ":0",
        ":9876543210987654321",
      ),
    );
    const form = tab.page.getByRole("form", { name: "Answer connect" });
    await tab.shows(/"service": "calendar",\s+"id": 9876543210987654321/, form);
    await tab.field("It is JSON").check();
    await tab.field("Result").fill("{");
    await tab.press("Send the result");
    await form.getByRole("alert").waitFor();
    await tab.field("Result").fill('{"account": 1234567890123456789}');
    await tab.page.reload();
    await tab.field("It is JSON").check();
    await tab.press("Send the result");
    await tab.entry("text", 'result: {"account":1234567890123456789}').waitFor();
    await tab.entry("resume", "1234567890123456789").waitFor();
    await tab.entry("outcome", "completed").waitFor();
  });

  test("finds a paused turn behind many later events, and pages back to the first", async (tab) => {
    const { admin } = tab.server;
    const path = await withAgent(tab, "c");
    await runTurn(admin, path, connecting("mail"));
    for (let index = 0; index < 60; index++) await admin.exec(path, `: ${index}`);
    await tab.signIn();
    await tab.link("c").click();
    await tab.shows('"service": "mail"');
    assert.equal(await tab.entry("turn").count(), 0);
    const earlier = tab.page.getByRole("button", { name: "Show earlier events" });
    await earlier.scrollIntoViewIfNeeded();
    const place = tab.entry("command", /: 15 /);
    const before = await place.boundingBox();
    await earlier.click();
    await tab.entry("created").waitFor();
    assert.ok(Math.abs((await place.boundingBox()).y - before.y) < 2);
    assert.deepEqual(
      await tab.entry("command", "exit 0").locator(".exact").allInnerTexts(),
      Array.from({ length: 60 }, (_, index) => `: ${index}`),
    );
  });

  test("opens with the whole of a message that came in many pieces", async (tab) => {
    const pieces = Array.from({ length: 700 }, (_, index) => `${index},`);
    const path = await withAgent(tab, "c");
    await runTurn(tab.server.admin, path, ...pieces.map((piece) => ["say", piece]));
    await tab.signIn();
    await tab.link("c").click();
    await tab.entry("turn").waitFor();
    assert.equal(await tab.entry("text").locator("p").innerText(), pieces.join(""));
  });

  test("shows a request that was denied elsewhere as denied", async (tab) => {
    const { admin } = tab.server;
    const path = await withAgent(tab, "c");
    const { id } = await untilAsked(admin, path, steps(askingFor("network", "db.test", "Please.")));
    await tab.signIn("--tenant", "default");
    await tab.link("Approvals 1").click();
    await tab.shows("Only an admin can approve.");
    await admin.ok("POST", `/v1/approvals/${id}/deny`);
    await tab.page.getByRole("article").getByText("denied", { exact: true }).waitFor();
    assert.equal(await tab.page.getByRole("article").getByRole("button").count(), 0);
  });

  test("previews and downloads files, and asks before it replaces one", async (tab) => {
    const { admin } = tab.server;
    const path = await admin.conversation("c");
    await admin.exec(
      path,
      `mkdir d; ln -s d link; cd d; printf 'a\\0\\377' >raw; echo ${PIXEL} | base64 -d >p.gif
       yes line | head -c 1000000 >long; touch empty; echo in Latin-1 >$'caf\\xe9 100%'`,
    );
    await tab.signIn();
    await tab.go("conversation", { id: "c", tab: "files" });
    await tab.press("link/");
    for (const [name, text] of [
      ["raw", "This file is not text."],
      ["long", "Only the first 256 KiB are shown."],
    ]) {
      await tab.press(name);
      await tab.shows(text);
      await tab.press("link");
    }
    await tab.press("p.gif");
    const picture = tab.page.getByRole("img", { name: "p.gif" });
    await until("it is drawn", () => picture.evaluate((image) => image.naturalWidth === 1));
    await tab.press("link");

    assert.deepEqual(await tab.download("Download raw"), {
      name: "raw",
      bytes: Buffer.from([97, 0, 255]),
    });
    assert.equal((await tab.download("Download empty")).bytes.length, 0);
    await tab.press("caf\\xE9 100%");
    await tab.shows("in Latin-1");
    await tab.page.reload();
    await tab.shows("in Latin-1");
    await tab.press("link");

    await tab.upload(asFile("raw", "new"), asFile("other", ""));
    await tab.field("Skip them, and upload only the others").check();
    await tab.confirm("Upload");
    await tab.row("other").waitFor();
    assert.equal((await admin.exec(path, "head -c 1 d/raw")).stdout, "a");
    await admin.exec(path, "mkdir d/folder");
    await tab.upload(asFile("folder", "x"), asFile("raw", "new"));
    await tab.shows("These exist already");
    await tab.confirm("Upload");
    await tab.link("Timeline").click();
    await tab.shows(/Uploaded 1 of 2 files.*folder: /, tab.page.locator("main"));
    assert.equal((await admin.exec(path, "cat d/raw")).stdout, "new");
    await tab.entry("file", /write .*raw done/).waitFor();
    await tab
      .entry("file", /list .*link done/)
      .first()
      .waitFor();
  });

  test("does not claim that nothing was denied when the provider cannot see", async (tab) => {
    await tab.server.admin.conversation("c");
    // Only a rented machine answers so, and its own tests check that it does.
    await tab.page.route("**/denials*", (route) =>
      route.fulfill({ json: { denials: [], denials_observed: false } }),
    );
    await tab.signIn();
    await tab.go("conversation", { id: "c", tab: "denials" });
    await tab.shows("cannot see what its network denies");
    assert.equal(await tab.page.getByText("No denial").count(), 0);
  });
});
