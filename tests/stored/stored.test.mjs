// Each archive here is a state folder as some version left it, and every later one must open it whole.
import assert from "node:assert/strict";
import fs from "node:fs";

import { activate, assertEnded, steps } from "../e2e/support/agent.mjs";
import { ORDINARY, testAs } from "../e2e/support/install.mjs";
import { Client, startServer } from "../e2e/support/server.mjs";

const here = new URL(".", import.meta.url);
const archives = fs.readdirSync(here).filter((name) => name.endsWith(".tar.gz"));
assert.notDeepEqual(archives, []);

for (const name of archives) {
  testAs(ORDINARY, `all that ${name} has stored opens`, async (install) => {
    install.write("stored.tar.gz", fs.readFileSync(new URL(name, here)));
    const unpacked = await install.host(
      "tar --xattrs --xattrs-include='user.*' -xpf stored.tar.gz",
    );
    assert.deepEqual([unpacked.status, unpacked.stderr], [0, ""]);
    const keys = JSON.parse(fs.readFileSync(install.path("keys.json")));
    const { url } = await startServer(install, "--grace", "0");
    const all = async (key, ...command) =>
      (await install.json(...command)).map((each) => each[key]);

    assert.deepEqual((await all("name", "image", "ls")).sort(), ["committed", "host", "imported"]);
    assert.deepEqual(await all("readable", "secret", "ls"), [true]);
    assert.equal((await all("signers", "bundle", "ls")).flat().length, 1);
    assert.deepEqual(await all("target", "denials", "chat"), ["denied.test"]);
    assert.ok(
      (await all("command", "events", "chat")).some((each) => each?.includes("echo first")),
    );
    assert.deepEqual(await all("text", "turns", "chat"), ["Done."]);

    const script = `cat link /usr/mine; stat -c %a file; test -e /etc/hosts || echo deleted
      echo $COLOUR; app-version; getent hosts allowed.test >/dev/null && echo allowed`;
    const woken = await install.result(script, "-c", "chat");
    assert.equal(woken.stdout, "second\ntop\n640\ndeleted\ngreen\none\nallowed\n");
    assert.deepEqual(
      woken.notices.map(({ reason }) => reason),
      ["sandbox_restarted"],
    );
    const repeat = { conversation: "chat", activation_id: "once", prompt: steps(["say", "Done."]) };
    assertEnded(await activate(install, [], repeat), 0, "completed");
    assert.equal((await install.json("turns", "chat")).length, 1);
    await install.json("snapshot", "restore", "chat", "early");
    assert.equal(await install.output("cat file", "-c", "chat"), "first\n");
    assert.equal(await install.output("cat file /usr/mine", "-e", "committed"), "first\ntop\n");

    if (Number(name.match(/database-(\d+)/)[1]) >= 13) {
      assert.ok((await all("label", "token", "ls")).includes("For the test"));
      for (const id of ["reviewed", "forked"]) {
        assert.deepEqual(await all("change", "diff", id), ["added"]);
        assert.equal(await install.output("cat /licences/MINE own", "-c", id), "mine\nown\n");
      }
    }

    const tenant = new Client(url, keys.tenant);
    assert.equal((await tenant.exec("/v1/conversations/chat", "cat file")).stdout, "acme\n");
    const headers = { "x-api-key": keys.admin };
    const sandbox = await new Client(url).ok("GET", `/sandboxes/${keys.sandboxID}`, undefined, {
      headers,
    });
    assert.deepEqual([sandbox.state, sandbox.metadata], ["paused", { owner: "test" }]);
    assert.deepEqual(sandbox.network.rules, {
      "app.test": [{ transform: { headers: { "X-Key": "a made-up key" } } }],
    });
    // This is refused if its sealed variables cannot be read.
    await new Client(url).call(
      "POST",
      `/sandboxes/${keys.sandboxID}/connect`,
      { timeout: 60 },
      { headers },
    );
    await new Client(url).ok(
      "POST",
      `/sandboxes/${keys.sandboxID}/connect`,
      { timeout: 60 },
      { headers },
    );
  });
}
