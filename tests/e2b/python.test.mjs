// The requests in which E2B's Python SDK differs from the JavaScript one, made as its source makes
// them. wire.test.mjs has its older routes, its required fields and its polled watchers.
import assert from "node:assert/strict";
import fs from "node:fs";

import { until } from "../e2e/support/install.mjs";
import { headersOf, output, withCurrentSdk } from "./support/sdk.mjs";

const AGENT = { "user-agent": "e2b-python-sdk/2.45.1" };
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Python's models fail on a missing field, and read a body only under one status. */
async function parsed(rig, status, fields, method, path, body) {
  const length = Buffer.byteLength(JSON.stringify(body) ?? "");
  const reply = await rig.control(method, path, body, { ...AGENT, "content-length": length });
  assert.equal(reply.status, status, reply.text);
  for (const each of fields ? [reply.body].flat() : [])
    assert.deepEqual(
      fields.split(" ").filter((name) => each[name] === undefined),
      [],
    );
  return reply.body;
}

withCurrentSdk("the Python SDK's requests", (test) => {
  test("a sandbox is made with empty options, found by a local time, and its snapshot deleted", async (rig) => {
    const { sandboxID } = await parsed(rig, 201, "sandboxID", "POST", "/sandboxes", {
      templateID: "base",
      timeout: 300,
      autoPause: false,
      autoResume: { enabled: false },
      secure: true,
      allow_internet_access: true,
      metadata: { "k y": "a+b/c" },
      envVars: {},
      mcp: null,
    });
    const found = async (query) =>
      (await parsed(rig, 200, "", "GET", `/v2/sandboxes?${new URLSearchParams(query)}`)).map(
        (each) => each.sandboxID,
      );
    // The same digits are an hour ago in one zone, and an hour ahead in the other.
    const digits = `${new Date().toISOString().slice(0, -1)}456`;
    assert.deepEqual(await found({ startedAfter: `${digits}+01:00`, state: "running,paused" }), [
      sandboxID,
    ]);
    assert.deepEqual(await found({ startedAfter: `${digits}-01:00` }), []);
    assert.deepEqual(await found({ metadata: "k%2520y=a%252Bb%2Fc" }), [sandboxID]);

    const { snapshotID } = await parsed(
      rig,
      201,
      "snapshotID names",
      "POST",
      `/sandboxes/${sandboxID}/snapshots`,
      { name: "kept" },
    );
    assert.equal(snapshotID, "default/kept:default");
    await parsed(rig, 200, "templateID public", "GET", "/templates/aliases/default/kept");
    await parsed(rig, 204, "", "DELETE", `/templates/${snapshotID}`);
    await parsed(rig, 404, "code message", "DELETE", `/templates/${snapshotID}`);
  });

  test("calls are indented JSON with encodings and a timeout, and forms escape backslashes", async (rig) => {
    const sandbox = await rig.create();
    const post = (path, headers, body) =>
      rig.request("POST", path, { headers: headersOf(sandbox, { ...AGENT, ...headers }), body });
    const part = (name) =>
      `--b0\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\nContent-Type: text/plain\r\n\r\nx\r\n`;
    const written = await post(
      "/files",
      { "content-type": "multipart/form-data; boundary=b0" },
      `${part("d/a\\\\b")}${part("d/%22é%22")}--b0--\r\n`,
    );
    // Older SDKs pass these to a constructor, which takes no further field.
    assert.deepEqual(JSON.parse(written.text), [
      { name: "a\\b", type: "file", path: "/home/user/d/a\\b" },
      { name: '"é"', type: "file", path: '/home/user/d/"é"' },
    ]);

    const connect = { "connect-protocol-version": "1", "connect-timeout-ms": "60000" };
    const listed = await post(
      "/filesystem.Filesystem/ListDir",
      {
        ...connect,
        "content-type": "application/json",
        "content-encoding": "identity",
        "accept-encoding": "gzip",
      },
      JSON.stringify({ path: "d", depth: 1 }, null, 2),
    );
    assert.equal(JSON.parse(listed.text).entries.length, 2);
    const process = { cmd: "/bin/bash", args: ["-l", "-c", "cat d/*"] };
    const message = Buffer.from(JSON.stringify({ process, stdin: false }, null, 2));
    const head = Buffer.alloc(5);
    head.writeUInt32BE(message.length, 1);
    const streamed = await post(
      "/process.Process/Start",
      {
        ...connect,
        "content-type": "application/connect+json",
        "connect-content-encoding": "identity",
        "connect-accept-encoding": "gzip",
      },
      Buffer.concat([head, message]),
    );
    assert.match(streamed.text, /"stdout":"eH?[gA=][^]*"exitCode":0/);
  });

  test("a template is built from tarfile's archive and steps with nulls, and tagged", async (rig) => {
    const { install } = rig;
    const name = `${"long-".repeat(25)}é`;
    await install.host(`mkdir src; echo copied >src/${name}; python3 -m tarfile -c src.tar.gz src`);
    const { templateID, buildID } = await parsed(
      rig,
      202,
      "aliases buildID names public tags templateID",
      "POST",
      "/v3/templates",
      { alias: "app", cpuCount: 2, memoryMB: 1024 },
    );
    const { url, present } = await parsed(
      rig,
      201,
      "present",
      "GET",
      `/templates/${templateID}/files/0a`,
    );
    assert.equal(present, false);
    assert.ok(
      (await fetch(url, { method: "PUT", body: fs.readFileSync(install.path("src.tar.gz")) })).ok,
    );
    const unset = { force: false, forceUpload: null, resolveSymlinks: null, gzip: null };
    await parsed(rig, 202, "", "POST", `/v2/templates/${templateID}/builds/${buildID}`, {
      fromImage: "e2bdev/base",
      force: false,
      steps: [
        { ...unset, type: "COPY", args: ["src", "src", "", ""], filesHash: "0a" },
        { ...unset, type: "RUN", args: ["cat src/*"] },
      ],
    });
    const { status, logEntries } = await until("it ends", async () => {
      const body = await parsed(
        rig,
        200,
        "buildID logEntries logs status templateID",
        "GET",
        `/templates/${templateID}/builds/${buildID}/status?logsOffset=0&limit=100`,
      );
      return body.status !== "building" && body;
    });
    assert.equal(status, "ready");
    assert.deepEqual(Object.keys(logEntries.find(({ message }) => message === "copied")), [
      "timestamp",
      "level",
      "message",
    ]);
    const assigned = await parsed(rig, 201, "buildID tags", "POST", "/templates/tags", {
      target: "app",
      tags: ["v1"],
    });
    assert.match(assigned.buildID, UUID);
    await parsed(rig, 204, "", "DELETE", "/templates/tags", { name: "app", tags: ["default"] });
    assert.equal(
      (await parsed(rig, 200, "buildID createdAt tag", "GET", "/templates/app/tags")).length,
      1,
    );
    assert.equal(await output(await rig.create("app:v1"), "ls src"), `${name}\n`);
  });
});
