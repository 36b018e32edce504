// What stands behind the gateway in tests: pieces of environment files, and the servers in them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { mount } from "./boundary.mjs";
import { until } from "./install.mjs";
import { connect } from "./mcp.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

export const ERAS = ["the handshake era", "the stateless era"];

function inline(value) {
  if (value?.constructor !== Object) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, each]) => `"${key}" = ${inline(each)}`);
  return `{ ${members.join(", ")} }`;
}

/** A table of an environment file. */
export function table(name, members) {
  const lines = Object.entries(members).map(([key, value]) => `${key} = ${inline(value)}\n`);
  return `[${name}]\n${lines.join("")}`;
}

export const httpTool = (name, port, more) =>
  table(`tools.http.${name}`, {
    url: `http://127.0.0.1:${port}/${name}`,
    description: `The tool ${name}.`,
    ...more,
  });

/** The scripted server, on the host unless `more` says otherwise. See its file for `script`. */
export function scripted(install, key, script = {}, more = {}) {
  const file = install.write(`${key}.mjs`, fs.readFileSync(here("upstream_scripted.mjs")));
  const inside = more.run_in === "sandbox";
  const given = JSON.stringify(inside ? script : { journal: `${key}.journal`, ...script });
  const command = ["node", inside ? `/opt/${key}.mjs` : file, given];
  return (
    (inside ? mount(file, command[1]) : "") +
    table(`tools.mcp.${key}`, { command, run_in: "host", ...more })
  );
}

/** The messages with this method that the scripted servers of a key have had on the host. */
export function heard(install, key, method) {
  const file = install.path(`${key}.journal`);
  const lines = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line)).filter((message) => message.method === method);
}

let kitFolder;

/** A folder with the npm packages and our programs that use them, which any user can read. */
export function kit() {
  if (kitFolder) return kitFolder;
  kitFolder = fs.mkdtempSync("/var/tmp/carrel-kit-");
  process.on("exit", () => execFileSync("rm", ["-rf", kitFolder]));
  fs.chmodSync(kitFolder, 0o755);
  const sources = ["../../../node_modules", "upstream_client.mjs", "upstream_stateless.mjs"];
  const copy = 'cp -RHl "$@" "$0" 2>/dev/null || { rm -rf "$0"/*; cp -RH "$@" "$0"; }';
  execFileSync("sh", ["-c", copy, kitFolder, ...sources.map(here)]);
  return kitFolder;
}

export const referenceServer = (folder, name) =>
  `${folder}/node_modules/@modelcontextprotocol/server-${name}/dist/index.js`;

// The official servers would listen on every address, some at a fixed port, and would not say which
// port they got. With PORT set, each listens there instead.
const ON_LOOPBACK = `data:text/javascript,${encodeURIComponent(`
  import http from "node:http";
  const { listen } = http.Server.prototype;
  http.Server.prototype.listen = function (own) {
    const port = Number(process.env.PORT ?? own);
    return listen.call(this, port, "127.0.0.1", () => console.log("port", this.address().port));
  };`)}`;

async function overHttp(install, args, env = { PORT: "0" }) {
  const stdio = ["ignore", "pipe", "ignore"];
  const child = install.spawn([process.execPath, ...args], { stdio, env });
  let printed = "";
  child.stdout.on("data", (chunk) => (printed += chunk));
  const listens = new RegExp(`^port (${env.MCP_PORT ?? "\\d+"})\n`, "m");
  const [, port] = await until("the server listens", () => listens.exec(printed));
  return { child, port, url: `http://127.0.0.1:${port}/mcp`, printed: () => printed };
}

export function everythingOverHttp(install, port = 0, transport = "streamableHttp") {
  const program = referenceServer(here("../../.."), "everything");
  return overHttp(install, ["--import", ON_LOOPBACK, program, transport], { PORT: `${port}` });
}

/** Starts one of the example servers of the official SDK. */
export function exampleServer(install, name, flags = [], env) {
  const folder = here("../../../node_modules/@modelcontextprotocol/sdk/dist/esm/examples/server");
  return overHttp(install, ["--import", ON_LOOPBACK, `${folder}/${name}.js`, ...flags], env);
}

export const statelessOverHttp = (install) =>
  overHttp(install, [here("upstream_stateless.mjs"), "http"]);

/** Connects the official client to `carrel-guest mcp`, through `carrel exec ...flags`. */
export function connectInside(install, flags, kind, env, elicit) {
  const argv = () => install.argv(["exec", ...flags, "--", "carrel-guest", "mcp"]);
  return connect({ ...install, env: { ...install.env, ...env }, argv }, [], kind, elicit);
}

/** The names in a client's list, without those that are built in. */
export async function declared(mcp) {
  const builtIn =
    /^(bash|job_(output|stop)|(read|write|edit)_file|workspace_(status|tool)|request_access)$/;
  return Object.keys(await mcp.tools())
    .filter((name) => !builtIn.test(name))
    .sort();
}

export const statusOf = async (mcp) => (await mcp.call("workspace_status")).structuredContent;

/** The reason for each missing tool, by its name. */
export async function missing(mcp) {
  const { missing_tools } = await statusOf(mcp);
  return Object.fromEntries(missing_tools.map(({ name, reason }) => [name, reason]));
}

/** The text of a tool's own blocks, in a result that must be no error. */
export async function said(mcp, ...call) {
  const { isError, content, text } = await mcp.call(...call);
  assert.equal(isError, false, text);
  const own = content.filter((block) => block.text && !block.text.startsWith("carrel: "));
  return own.map((block) => block.text).join("\n");
}

export function assertFailed(result, code, pattern = /./) {
  assert.equal(result.isError, true, result.text);
  assert.match(result.text, new RegExp(`^${code}: `, "m"));
  assert.match(result.text, pattern);
}
