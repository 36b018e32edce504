// Stores one of everything with the present build, and packs the state folder for stored.test.mjs.
// Usage, as root: CARREL_TEST_PROGRAMS=FOLDER node tests/stored/make.mjs tests/stored/NAME.tar.gz
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import { activate, steps } from "../e2e/support/agent.mjs";
import { push, versioned } from "../e2e/support/bundles.mjs";
import { file, importImage, tar } from "../e2e/support/images.mjs";
import { Install, ORDINARY } from "../e2e/support/install.mjs";
import { serve } from "../e2e/support/server.mjs";

const install = new Install(ORDINARY);
const server = await serve(install, "--grace", "0");
const { admin } = server;
const must = async (running) => assert.equal((await running).status, 0);

await must(install.run(["secret", "set", "word"], { input: "a made-up secret" }));
await push(install, versioned("app", "one"), "--tag", "1");
await install.json("bundle", "sign", "app:1");
await importImage(install, "imported", tar(file("version", "1")));
const forYears = 'lifetime.reset_after = "3650d"\n';
await admin.ok(
  "PUT",
  "/v1/environments/kept",
  `${forYears}env.COLOUR = "green"
   bundles.app = "app:1"
   network.allow = ["app.test"]
   harness.command = ["python3", "-IS", "/workspace/agent.py"]`,
);

const chat = await admin.conversation("chat", { environment: "kept" });
const agent = fs.readFileSync(new URL("../e2e/support/agent.py", import.meta.url));
await admin.ok("PUT", `${chat}/files?path=agent.py`, agent);
await install.output("echo first >file; ln -s file link; chmod 640 file", "-c", "chat");
await install.output("rm /etc/hosts; echo top >/usr/mine", "-c", "chat", "--user", "root");
await install.json("snapshot", "create", "chat", "early");
await install.json("image", "commit", "chat", "committed");
await install.bash(
  "echo second >file; echo >/dev/tcp/denied.test/80",
  "-c",
  "chat",
  "--allow",
  "allowed.test",
);
await must(
  activate(install, [], {
    conversation: "chat",
    activation_id: "once",
    prompt: steps(["say", "Done."]),
  }),
);
await admin.ok("PUT", "/v1/environments/committed", `${forYears}image = "committed"`);

const tenant = await server.as("--tenant", "acme", "--environment", "kept");
await tenant.exec(await tenant.conversation("chat", { environment: "kept" }), "echo acme >file");
const headers = { "x-api-key": admin.token };
const terms = {
  templateID: "kept",
  metadata: { owner: "test" },
  envVars: { SEALED: "inside" },
  network: { rules: { "app.test": [{ transform: { headers: { "X-Key": "a made-up key" } } }] } },
};
const { sandboxID } = await admin.ok("POST", "/sandboxes", terms, { headers });
await admin.ok("POST", `/sandboxes/${sandboxID}/pause`, {}, { headers });

// The source must have the same path wherever the folder is opened.
const review = "--mount=/usr/share/common-licenses:/licences:review";
await install.output("echo mine >/licences/MINE; echo own >own", "-c", "reviewed", review);
await install.json("sleep", "reviewed");
await install.json("fork", "reviewed", "forked");
await install.json("token", "create", "--label", "For the test");
await install.run(["stop"]);

fs.writeFileSync(
  install.path("keys.json"),
  JSON.stringify({ admin: admin.token, tenant: tenant.token, sandboxID }),
);
// What is left out is made again at each start, from the machine's own files.
const leftOut = ["home/sandboxes/images/*", "home/daemon.*"].map((each) => `--exclude=${each}`);
const flags = [
  "--xattrs",
  "--xattrs-include=user.*",
  "--owner=0",
  "--group=0",
  "--numeric-owner",
  ...leftOut,
];
execFileSync("tar", [
  ...flags,
  "-C",
  install.folder,
  "-czf",
  path.resolve(process.argv[2]),
  "home",
  "keys.json",
]);
await install.close();
