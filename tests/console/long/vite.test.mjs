import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { mount } from "../../e2e/support/boundary.mjs";
import { inBrowser } from "../support/console.mjs";

const test = inBrowser();

const MODULES = fileURLToPath(new URL("../../../node_modules/", import.meta.url));

/** The checkout's Vite, with what it depends on. */
function packagesFor(name, found = new Set()) {
  if (found.has(name) || !fs.existsSync(MODULES + name)) return found;
  const { dependencies, optionalDependencies } = JSON.parse(
    fs.readFileSync(`${MODULES}${name}/package.json`),
  );
  found.add(name);
  for (const each of Object.keys({ ...dependencies, ...optionalDependencies }))
    packagesFor(each, found);
  return found;
}

const SCRIPT = `import "./style.css";
window.loads = (window.loads ?? 0) + 1;
document.querySelector("h1").textContent = "First words, run " + window.loads;
import.meta.hot.accept();`;

test("Vite runs in the preview, and an edit reaches the frame without a new load", async (tab) => {
  const { install, server, page } = tab;
  const { admin } = server;
  await install.host("mkdir -p tools/node_modules");
  execFileSync(
    "cp",
    ["-R", "--parents", ...packagesFor("vite"), install.path("tools/node_modules")],
    { cwd: MODULES },
  );
  // Debian 12's Node is too old for Vite.
  execFileSync("cp", ["-R", `${process.env.CARREL_TEST_NODE}/..`, install.path("tools/node")]);
  execFileSync("chown", ["-hR", `${install.user.uid}`, install.path("tools")]);
  await admin.ok("PUT", "/v1/environments/default", mount(install.path("tools"), "/opt/tools"));
  const path = await admin.conversation("c");
  const put = (name, text) => admin.ok("PUT", `${path}/files?path=${name}`, text);
  await put("index.html", '<h1></h1><script type="module" src="/main.js"></script>');
  await put("style.css", "h1 { color: green }");
  await put("main.js", SCRIPT);

  await tab.enter("terminal");
  await tab.press("Open a terminal");
  await tab.type("/opt/tools/node/bin/node /opt/tools/node_modules/vite/bin/vite.js");
  await tab.shows("Local:");
  await tab.link("Ports").click();
  const connected = page.waitForEvent(
    "console",
    (message) => message.text() === "[vite] connected.",
  );
  await tab.press("5173");
  await tab.shows("First words, run 1", page.frameLocator("iframe"));
  await connected;
  const [opened] = await Promise.all([
    page.context().waitForEvent("page"),
    tab.link("Open in a new tab").click(),
  ]);
  await tab.shows("First words", opened);

  await admin.exec(path, "sed -i s/First/Other/ main.js");
  await tab.shows("Other words, run 2", page.frameLocator("iframe"));
  await tab.shows("Other words", opened);
});
