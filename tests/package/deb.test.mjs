import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { launchChromium } from "../console/support/chromium.mjs";
import { Tab } from "../console/support/console.mjs";
import { environment, push, versioned } from "../e2e/support/bundles.mjs";
import { ORDINARY, PROGRAMS, testAs } from "../e2e/support/install.mjs";
import { connect } from "../e2e/support/mcp.mjs";

testAs(ORDINARY, "an ordinary user runs the main job from the unpacked .deb", async (install) => {
  const deb = `build/release/${fs.readdirSync("build/release").find((name) => name.endsWith(".deb"))}`;
  assert.match(execFileSync("dpkg-deb", ["--field", deb, "Depends"]).toString(), /libsqlite3-0/);
  execFileSync("dpkg-deb", ["--extract", deb, install.path("root")]);
  install.program = install.path("root/usr/bin/carrel");

  const mcp = await connect(install, ["-c", "c"]);
  await mcp.call("write_file", { path: "a.c", content: "int main(void) { return 42; }" });
  await mcp.bash("gcc a.c");
  assert.equal((await install.bash("./a.out", "-c", "c")).status, 42);

  await push(install, versioned("app", "one"));
  const flags = await environment(install, "e", 'bundles.app = "app"');
  assert.equal(await install.output("carrel-guest tools call app_version {}", ...flags), "one\n");

  const browser = await launchChromium();
  install.cleanUps.push(() => browser.close());
  const tab = await Tab.open(browser, install, {
    url: new URL((await install.json("console")).url).origin,
  });
  await tab.signIn();
  await tab.link("c").waitFor();
  assert.deepEqual(tab.faults, []);
});

testAs(ORDINARY, "the demo shows its work", async (install) => {
  for (const folder of ["scripts", "examples/scripted-agent"])
    fs.cpSync(folder, install.path(folder), { recursive: true });
  const demo = install.path("scripts/demo.sh");
  const result = await install.host(`bash ${demo} ${PROGRAMS}`);
  assert.equal(result.status, 0, result.stderr);
  assert.equal(result.stdout.match(/^9592 primes|"stdout":"9592 primes/gm).length, 3);
  assert.match(result.stderr, /permission_required/);
  assert.match(result.stdout, /carrel run exited with status 1/);
});
