import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";

import { file } from "./images.mjs";

const BUILTINS = [
  "bash",
  "edit_file",
  "read_file",
  "request_access",
  "job_output",
  "job_stop",
  "workspace_status",
  "workspace_tool",
  "write_file",
];

/** One [[tools]] entry of a manifest. `more` is further lines of it. */
export const toolEntry = (name, command, more = "") =>
  `[[tools]]\nname = "${name}"\ndescription = "A tool."\ncommand = ${JSON.stringify(command)}\n${more}\n`;

/** The files of a bundle whose program `NAME-version` and tool `version` print `version`. */
export const versioned = (name, version, more) => ({
  "bundle.toml": `name = "${name}"\n${toolEntry("version", [`bin/${name}-version`], more)}`,
  [`bin/${name}-version`]: `#!/bin/sh\necho ${version}\n`,
});

/** The files of a bundle with an MCP server, whose tool `count` says how often it was called. */
export const COUNTER = {
  "bundle.toml": 'name = "counter"\n[mcp]\ncommand = ["python3", "-IS", "server.py"]\n',
  "server.py": `
import json, sys
calls = 0
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request: continue
    if request["method"] == "initialize":
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                            "serverInfo": {"name": "counter", "version": "1"}}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}}
    elif request["method"] == "tools/call":
        calls += 1
        reply = {"result": {"content": [{"type": "text", "text": f"{calls} from {__file__}"}]}}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
`,
};

/** Writes `files` into a new folder, and returns its path. Those in bin/ are programs. */
export function writeBundle(install, files) {
  const folder = fs.mkdtempSync(install.path("bundle-"));
  fs.chmodSync(folder, 0o755);
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), content, {
      mode: name.startsWith("bin/") ? 0o755 : 0o644,
    });
  }
  return folder;
}

/** Stores a bundle of these files, and returns its digest. */
export async function push(install, files, ...flags) {
  return (await install.json("bundle", "push", writeBundle(install, files), ...flags)).digest;
}

/** The same files as the entries of a tar. */
export const entriesOf = (files) =>
  Object.entries(files).map(([name, content]) =>
    file(name, content, { mode: name.startsWith("bin/") ? 0o755 : 0o644 }),
  );

/** An Ed25519 key. `over` gives its signature of a build. */
export function newKey() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const raw = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url");
  return {
    key: `ed25519:${raw.toString("hex")}`,
    pem: privateKey.export({ format: "pem", type: "pkcs8" }),
    over: (name, digest) =>
      sign(null, Buffer.from(`carrel bundle 1\n${name}\n${digest}\n`), privateKey).toString("hex"),
  };
}

/** Stores an environment of these lines, and returns the flags that choose it. */
export async function environment(install, name, ...lines) {
  const text = [`name = "${name}"`, ...lines, ""].join("\n");
  await install.json("env", "apply", install.write(`${name}.toml`, text));
  return ["-e", name];
}

/** The names of the tools that are not built in, in order. */
export const ownNames = (tools) =>
  tools
    .map(({ name }) => name)
    .filter((name) => !BUILTINS.includes(name))
    .sort();

/** A web server on loopback that serves a folder. While `hangs` is set, it answers nothing. */
export class PlainStore {
  requests = [];
  hangs = false;
  refuses = false;
  #port = 0;
  #server = http.createServer((request, response) => {
    this.requests.push(request.url);
    if (this.hangs) return;
    if (this.refuses) return void response.writeHead(401).end();
    fs.readFile(path.join(this.folder, request.url), (error, bytes) =>
      response.writeHead(error ? 404 : 200).end(bytes),
    );
  });

  /** `publisher` is the install whose bundles it is given. */
  static async open(publisher) {
    const store = Object.assign(new PlainStore(), { publisher, folder: publisher.path("store") });
    publisher.cleanUps.push(() => store.stop());
    await store.start();
    return store;
  }

  /** The line of an environment file that chooses it. */
  get setting() {
    return `bundle_store.url = "http://127.0.0.1:${this.#port}/"`;
  }

  async start() {
    await once(this.#server.listen(this.#port, "127.0.0.1"), "listening");
    this.#port = this.#server.address().port;
  }

  stop() {
    this.#server.close().closeAllConnections();
  }

  /** Exports a bundle and removes the publisher's copy, so that only this store has it. */
  async take(name) {
    const { digest } = await this.publisher.json("bundle", "export", name, this.folder);
    await this.publisher.json("bundle", "rm", `${name}@${digest}`);
    assert.ok(!this.publisher.stored("bundles").includes(digest.slice("sha256:".length)));
    return digest;
  }

  /** The path of a build's file. `suffix` is ".tar.gz" or ".sig". */
  file(name, digest, suffix) {
    return path.join(this.folder, "v1/bundles", name, digest.replace(":", "/") + suffix);
  }

  /** Writes a build's archive as it is given, and points the tag `latest` at it. */
  place(name, digest, archive) {
    const tags = path.join(this.folder, "v1/bundles", name, "tags");
    for (const folder of [tags, `${tags}/../sha256`]) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(this.file(name, digest, ".tar.gz"), archive);
    fs.writeFileSync(`${tags}/latest`, `${digest}\n`);
  }
}
