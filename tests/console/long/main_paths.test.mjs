import assert from "node:assert/strict";
import net from "node:net";
import { describe } from "node:test";

// Our usual Playwright needs a command that Debian's Firefox lacks.
import { firefox } from "playwright-core-1.58";

import { trustedCertificate, website } from "../../e2e/support/boundary.mjs";
import { ORDINARY, PROGRAMS, testAs, until } from "../../e2e/support/install.mjs";
import { closedPort, serve } from "../../e2e/support/server.mjs";
import { launchChromium } from "../support/chromium.mjs";
import { inBrowser, Tab } from "../support/console.mjs";
import { followMainPaths } from "../support/paths.mjs";

const test = inBrowser();

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = net.connect(port, "127.0.0.1", () => resolve(socket.destroy()));
    socket.on("error", () => resolve(false));
  });

/** With the settings that docs/console.md gives. */
async function startNginx(install, port, upstream) {
  await trustedCertificate(install, "carrel.test", "*.previews.test");
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const settings = `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${folders.map((name) => `${name}_temp_path ${name};`).join(" ")}
      server {
        listen 127.0.0.1:${port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location / {
          proxy_pass ${upstream};
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection $http_connection;
          proxy_read_timeout 1d;
          client_max_body_size 0;
        }
      }
    }`;
  const flags = ["-p", install.folder, "-e", "stderr", "-c", install.write("nginx.conf", settings)];
  install.spawn([...install.user.prefix, `${PROGRAMS}/nginx`, ...flags], { stdio: "ignore" });
  await until("nginx listens", () => isListening(port));
}

async function followIn(browser, install, server, options) {
  install.cleanUps.push(() => browser.close());
  const tab = await Tab.open(browser, install, server, options);
  await followMainPaths(tab);
  assert.deepEqual(tab.faults, []);
}

describe("the console's main paths", () => {
  test("work on loopback", followMainPaths);

  testAs(ORDINARY, "work over TLS behind nginx, with a domain for previews", async (install) => {
    const port = await closedPort();
    const server = await serve(install, "--domain", `previews.test:${port}`);
    await startNginx(install, port, server.url);
    const behind = { ...server, url: `https://carrel.test:${port}` };
    await followIn(await launchChromium(), install, behind, { ignoreHTTPSErrors: true });
  });

  testAs(ORDINARY, "work in Firefox", async (install) => {
    // Firefox calls its maker's servers, so all but loopback goes to a proxy that passes nothing on.
    const { port } = await website(install);
    const browser = await firefox.launch({
      channel: "moz-firefox",
      executablePath: "/usr/bin/firefox-esr",
      firefoxUserPrefs: {
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": port,
        "network.proxy.failover_direct": false,
        "network.dns.forceResolve": "127.0.0.1",
        "network.trr.mode": 5,
      },
    });
    await followIn(browser, install, await serve(install));
  });
});
