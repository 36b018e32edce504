import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";

import { WebSocket } from "ws";

import { FOR_ONE_DAEMON, startSpread } from "../../cluster/support/spread.mjs";
import { until } from "./install.mjs";

/** The events of a text/event-stream response, as `{ id, event, data }`. */
export async function* eventsOf(response) {
  let rest = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const blocks = (rest + text).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks.filter((each) => !each.startsWith(":"))) {
      const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export function assertError(reply, status, code, pattern = /./) {
  assert.deepEqual(
    [reply.status, reply.body.error?.code],
    [status, code],
    JSON.stringify(reply.body),
  );
  assert.match(`${reply.body.error.message}\n${reply.body.error.hint}`, pattern);
}

/** Calls the HTTP API with one token, or with none. */
export class Client {
  constructor(url, token) {
    this.url = url;
    this.token = token;
    this.headers = token ? { authorization: `Bearer ${token}` } : {};
    /** The variables with which the CLI does the same. */
    this.env = { CARREL_URL: url, CARREL_TOKEN: token ?? "" };
  }

  /** A plain object is sent as JSON. Returns the response with its body unread. */
  fetch(method, path, body, { headers, ...options } = {}) {
    return fetch(this.url + path, {
      method,
      body: body?.constructor === Object ? JSON.stringify(body) : body,
      headers: { ...this.headers, ...headers },
      duplex: "half",
      redirect: "manual",
      ...options,
    });
  }

  async call(...request) {
    const response = await this.fetch(...request);
    const bytes = Buffer.from(await response.arrayBuffer());
    const isJson = response.headers.get("content-type") === "application/json" && bytes.length > 0;
    const body = isJson ? JSON.parse(bytes) : bytes.toString();
    return { status: response.status, headers: response.headers, body, bytes };
  }

  /** The same, for a call that must succeed. Returns the body. */
  async ok(...request) {
    const reply = await this.call(...request);
    assert.ok(reply.status < 300, `${reply.status} ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  /** Makes the conversation, and returns its path. */
  async conversation(id, body) {
    const path = `/v1/conversations/${encodeURIComponent(id)}`;
    await this.ok("PUT", path, body);
    return path;
  }

  exec(path, command, more) {
    return this.ok("POST", `${path}/exec`, { command, ...more });
  }

  async stream(path, command, more, options) {
    const headers = { accept: "text/event-stream" };
    const response = await this.fetch(
      "POST",
      `${path}/exec`,
      { command, ...more },
      { headers, ...options },
    );
    assert.equal(response.status, 200);
    return eventsOf(response);
  }
}

/** Runs `carrel serve ...flags` on a free port of loopback. */
export async function startServer(install, ...flags) {
  const place = flags.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"];
  const running = install.start(["serve", ...place, ...flags]);
  let printed = "";
  let log = "";
  running.child.stdout.on("data", (chunk) => (printed += chunk));
  running.child.stderr.on("data", (chunk) => (log += chunk));
  install.logs.push(() => log);
  await until("it listens", () => {
    assert.equal(running.child.exitCode, null, log);
    return printed.endsWith("\n");
  });
  const [, url] = printed.match(/^listening on (https?:\/\/127\.0\.0\.1:\d+)\n$/);
  return { ...running, url, port: Number(new URL(url).port), log: () => log };
}

/** The same, with clients. Under `./dev test-cluster`, the server is three nodes. */
export async function serve(install, ...flags) {
  const server = await (process.env.CARREL_TEST_CLUSTER && !FOR_ONE_DAEMON.test(install.testName)
    ? startSpread(startServer, install, flags)
    : startServer(install, ...flags));
  /** A client with a new token. `scope` is the flags of `token create`. */
  const as = async (...scope) => {
    const made = await install.json("token", "create", ...scope);
    return Object.assign(new Client(server.url, made.token), { id: made.id });
  };
  return { ...server, as, admin: await as("--admin") };
}

/** A port of loopback that was ours a moment ago, and on which nothing listens. */
export async function closedPort() {
  const listener = net.createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

/** A bare connection. `closed` resolves with all that the server sent. */
export async function dial(install, port) {
  const socket = net.connect(port, "127.0.0.1").on("error", () => {});
  install.cleanUps.push(() => socket.destroy());
  let text = "";
  socket.on("data", (chunk) => (text += chunk));
  const closed = new Promise((resolve) => socket.on("close", () => resolve(text)));
  await once(socket, "connect");
  return {
    socket,
    closed,
    received: (wanted) => until(`${wanted} came`, () => text.includes(wanted)),
  };
}

/** The start of a request, for `dial`. */
export function head(client, line, ...headers) {
  return [
    `${line} HTTP/1.1`,
    "Host: x",
    `Authorization: Bearer ${client.token}`,
    ...headers,
    "",
    "",
  ].join("\r\n");
}

/** Opens a terminal. `closed` resolves with its text messages. */
export async function terminal(client, path, query = "", protocols) {
  const url = `${client.url.replace("http", "ws")}${path}/terminal${query}`;
  const socket = new WebSocket(url, protocols, protocols ? {} : { headers: client.headers });
  const messages = [];
  let screen = "";
  socket.on("message", (data, binary) =>
    binary ? (screen += data) : messages.push(JSON.parse(data)),
  );
  const closed = new Promise((resolve) => socket.on("close", () => resolve(messages)));
  await once(socket, "open");
  return {
    socket,
    closed,
    type: (keys) => socket.send(Buffer.from(keys)),
    shows: (wanted) => until(`the terminal shows ${wanted}`, () => screen.includes(wanted)),
  };
}
