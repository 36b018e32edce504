import assert from "node:assert/strict";
import { createHash, createHmac } from "node:crypto";
import { describe } from "node:test";

import { until } from "../e2e/support/install.mjs";
import { dial } from "../e2e/support/server.mjs";
import { inBrowser } from "./support/console.mjs";
import { serveApp, signInToApp } from "./support/paths.mjs";

const test = inBrowser();

async function statusAt({ install, server }, host) {
  const connection = await dial(install, server.port);
  connection.socket.write(`GET / HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`);
  return Number((await connection.closed).split(" ")[1]);
}

describe("a preview", () => {
  test("has cookies and storage of its own, in the frame and in a new tab", async (tab) => {
    const { page, server } = tab;
    await serveApp(server.admin, await server.admin.conversation("c"), 8000, 8001);
    await tab.enter("ports");
    await tab.press("8000");
    const frame = page.frameLocator("iframe");
    await signInToApp(tab, frame, "Ada");
    const reached = await frame.locator("body").evaluate(() => {
      try {
        return window.parent.sessionStorage.length;
      } catch (error) {
        return `${error.name} ${window.sessionStorage.length}`;
      }
    });
    assert.equal(reached, "SecurityError 0");

    const [opened] = await Promise.all([
      page.context().waitForEvent("page"),
      tab.link("Open in a new tab").click(),
    ]);
    await opened.getByLabel("Name").fill("Grace");
    await tab.press("Sign in", opened);
    await tab.shows("Hello, Grace.", opened);
    assert.equal(await opened.evaluate(() => window.opener), null);

    await tab.press("8001");
    await tab.shows("Hello, stranger. Visit 1.", frame);
    await page.reload();
    await tab.shows("Hello, stranger. Visit 2.", frame);
  });

  test("is of the console's own site beneath a name under localhost, so a script's cookie holds", async (tab) => {
    const { page, server } = tab;
    await serveApp(server.admin, await server.admin.conversation("c"), 8000);
    server.url = `http://carrel.localhost:${server.port}`;
    await tab.enter("ports");
    await tab.press("8000");
    await tab.shows("Hello, stranger.", page.frameLocator("iframe"));
    const cookies = await page.frames()[1].evaluate(() => {
      document.cookie = "theme=dark";
      return document.cookie;
    });
    assert.equal(cookies, "theme=dark");
  });

  test("needs the grant `shell`, and passes no token of Carrel's in", async (tab) => {
    const { admin, as, port } = tab.server;
    const path = await admin.conversation("c");
    const echo = `import http.server as h
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(str(self.headers).encode())
h.HTTPServer(("127.0.0.1", 8000), Echo).serve_forever()`;
    await admin.exec(path, `python3 -c '${echo}' &>/dev/null &`);
    const { host } = await admin.ok("POST", `${path}/previews`, { port: 8000 });
    await until("it serves", async () => (await statusAt(tab, host)) === 200);
    const seenWith = async (token) => {
      const connection = await dial(tab.install, port);
      connection.socket.write(
        `GET / HTTP/1.0\r\nHost: ${host}\r\nAuthorization: Bearer ${token}\r\n\r\n`,
      );
      return (await connection.closed).includes(token);
    };
    assert.deepEqual([await seenWith(admin.token), await seenWith("the-apps-own")], [false, true]);

    // A token's holder knows all that goes into the name.
    const hash = host.split("-")[1].slice(admin.id.length, admin.id.length + 16);
    const madeBy = ({ id, token }) => {
      const key = `sha256:${createHash("sha256").update(token).digest("hex")}`;
      const proof = createHmac("sha256", key).update(`preview ${hash} 8000`).digest("hex");
      return host.replace(/-\w+/, `-${id}${hash}${proof.slice(0, 24)}`);
    };
    assert.equal(await statusAt(tab, madeBy(await as())), 200);
    assert.equal(await statusAt(tab, madeBy(await as("--grant", "lint_*"))), 403);
  });

  test("opens one port, counts as use, and ends with its token or its conversation", async (tab) => {
    const { admin } = tab.server;
    await admin.ok("PUT", "/v1/environments/default", { lifetime: { sleep_after: "2s" } });
    const acme = await tab.server.as("--tenant", "acme");
    const path = await acme.conversation("c");
    const hostFor = async (client, query = "") =>
      (await client.ok("POST", `${path}/previews${query}`, { port: 8000 })).host;
    const [host, ofAdmin] = [await hostFor(acme), await hostFor(admin, "?tenant=acme")];
    await serveApp(acme, path, 8000);
    const began = Date.now();
    await until("it has outlasted sleep_after", async () => {
      assert.equal(await statusAt(tab, ofAdmin), 200);
      return Date.now() - began > 3000;
    });
    assert.equal(await statusAt(tab, host), 200);
    assert.equal(await statusAt(tab, host.replace("8000", "8001")), 401);
    assert.equal(
      await statusAt(
        tab,
        host.replace(/.(?=\.)/, (last) => (last === "0" ? "1" : "0")),
      ),
      401,
    );

    await admin.ok("DELETE", `/v1/tokens/${acme.id}`);
    assert.equal(await statusAt(tab, host), 401);
    await admin.ok("DELETE", `${path}?tenant=acme`);
    await admin.ok("PUT", `${path}?tenant=acme`);
    assert.equal(await statusAt(tab, ofAdmin), 401);
  });
});
