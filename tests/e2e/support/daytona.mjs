// A stand-in for the part of Daytona's API that Carrel uses. A test has the official SDK use it too.
// It stores `networkBlockAll` and never applies it, as the service does until its runner gets to it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { WebSocketServer } from "ws";
import { Boxes } from "./boxes.mjs";

export const DAYTONA_KEY = "dtn_made_up_for_tests";

// Each read of the terminal is written with its size before it.
const TERMINAL = `
import os, pty, threading
pid, master = pty.fork()
if pid == 0:
    os.execvp("bash", ["bash", "--norc"])
def carry(source, sink, frame):
    try:
        while data := os.read(source, 32768):
            data = frame(data)
            while data:
                data = data[os.write(sink, data):]
    finally:
        os._exit(0)
threading.Thread(target=carry, args=(0, master, bytes)).start()
carry(master, 1, lambda data: len(data).to_bytes(2, "big") + data)
`;
const MOST_QUEUED_READS = 256;
const TIER_REFUSAL = "Network access is restricted and cannot be overridden at the sandbox level.";

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class DaytonaStandIn {
  boxes = new Boxes();
  sandboxes = new Map();
  /** As an older server would. */
  ignoresNetwork = false;
  /** Tiers 1 and 2 refuse `/network-settings`. */
  tier = 3;
  /** The runner cannot set its firewall rules. Only `/network-settings` says so. */
  failsToApplyNetwork = false;
  /** How long a terminal's output waits in its queue, as behind a slow link. */
  lagMs = 0;
  #terminals = new Map();
  #changes = new Set();
  #sockets = new WebSocketServer({ noServer: true });
  #server = http
    .createServer((request, response) => this.#answer(request, response))
    .on("upgrade", (request, socket, head) => this.#attach(request, socket, head));

  static async start() {
    const standIn = new DaytonaStandIn();
    await once(standIn.#server.listen(0, "127.0.0.1"), "listening");
    return standIn;
  }

  get port() {
    return this.#server.address().port;
  }

  async #answer(request, response) {
    let [status, body] = [200, {}];
    try {
      const text = Buffer.concat(await request.toArray()).toString();
      body = this.#route(request, text ? JSON.parse(text) : {}) ?? {};
    } catch (error) {
      status = error.status ?? 500;
      body = { statusCode: status, message: error.message };
    }
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  }

  #parse(request) {
    if (request.headers.authorization !== `Bearer ${DAYTONA_KEY}`)
      throw new Refusal(401, "Invalid credentials");
    const url = new URL(request.url, "http://stand-in");
    const [, base, id, rest] =
      /^\/(api\/sandbox|toolbox)(?:\/([^/]+))?(.*)/.exec(url.pathname) ?? [];
    const sandbox = this.sandboxes.get(id);
    if (!base || (id && !sandbox)) throw new Refusal(404, `Sandbox ${id} not found`);
    if (base === "toolbox" && sandbox.state !== "started")
      throw new Refusal(400, "Sandbox is not running");
    return { url, sandbox, rest };
  }

  #route(request, body) {
    const { url, sandbox, rest } = this.#parse(request);
    if (!sandbox)
      return request.method === "POST" ? this.#create(request, body) : this.#list(url.searchParams);
    switch (`${request.method} ${rest.replace(/pty\/.+/, "pty/ID")}`) {
      case "GET ":
        return sandbox;
      case "DELETE ":
        return this.change(sandbox, "started stopped", "destroying", "destroy", null);
      case "POST /start":
        return this.change(sandbox, "stopped", "starting", null, "started");
      case "POST /stop":
        return this.change(sandbox, "started", "stopping", "stop", "stopped");
      case "POST /last-activity":
        return {};
      case "POST /network-settings":
        if (this.tier < 3) throw new Refusal(400, TIER_REFUSAL);
        if (!this.ignoresNetwork) sandbox.networkBlockAll = body.networkBlockAll;
        if (this.failsToApplyNetwork) throw new Refusal(500, "iptables failed");
        return sandbox;
      case "POST /process/pty":
        if (this.#terminals.has(body.id)) throw new Refusal(409, "PTY session already exists");
        this.#terminals.set(body.id, null);
        return { sessionId: body.id };
      case "DELETE /process/pty/ID":
        this.#terminals.get(rest.split("/").at(-1))?.stdin.end();
        return {};
    }
    throw new Refusal(404, `Cannot ${request.method} ${url.pathname}`);
  }

  #create(request, { name, labels, autoStopInterval, autoDeleteInterval, networkBlockAll }) {
    const id = randomUUID();
    const sandbox = {
      ...{
        id,
        name: name ?? id,
        labels,
        autoStopInterval,
        autoDeleteInterval,
        state: "new",
        env: {},
      },
      networkBlockAll: Boolean(networkBlockAll) && !this.ignoresNetwork,
      toolboxProxyUrl: `http://${request.headers.host}/toolbox`,
    };
    this.sandboxes.set(id, sandbox);
    return this.change(sandbox, "new", "creating", "create", "started");
  }

  /** One to a page, and whatever the filter says, so that a client must page and check labels. */
  #list(query) {
    const all = [...this.sandboxes.values()];
    const at = Number(query.get("cursor")?.slice("a+/".length) ?? 0);
    return {
      items: all.slice(at, at + 1),
      nextCursor: at + 1 < all.length ? `a+/${at + 1}` : null,
    };
  }

  /** It answers before the change is complete, as the service does. */
  change(sandbox, from, meanwhile, verb, to) {
    if (!from.includes(sandbox.state)) throw new Refusal(409, "Sandbox state change in progress");
    sandbox.state = meanwhile;
    const done = Promise.resolve(verb && this.boxes.run(verb, sandbox.id)).then(() => {
      sandbox.state = to;
      if (!to) this.sandboxes.delete(sandbox.id);
      this.#changes.delete(done);
    });
    this.#changes.add(done);
    return { ...sandbox };
  }

  #attach(request, socket, head) {
    socket.on("error", () => {});
    let sandbox, id;
    try {
      let rest;
      ({ sandbox, rest } = this.#parse(request));
      id = /^\/process\/pty\/([^/]+)\/connect$/.exec(rest)?.[1];
      if (!this.#terminals.has(id)) throw new Refusal(404, "PTY session not found");
    } catch ({ status }) {
      return void socket.end(`HTTP/1.1 ${status} Refused\r\ncontent-length: 0\r\n\r\n`);
    }
    this.#sockets.handleUpgrade(request, socket, head, (framed) => {
      const terminal = this.boxes.enter(sandbox.id, "python3", "-c", TERMINAL);
      this.#terminals.set(id, terminal);
      terminal.stdin.on("error", () => {});
      framed.on("error", () => {}).on("message", (bytes) => terminal.stdin.write(bytes));
      framed.send(JSON.stringify({ type: "control", status: "connected" }));
      this.#broadcast(terminal.stdout, framed);
      terminal.on("close", () => framed.close(1000, JSON.stringify({ exitCode: 0 })));
    });
  }

  /** The terminal never waits for its client, and drops one that is too many reads behind. */
  #broadcast(output, framed) {
    let unread = Buffer.alloc(0);
    const queue = [];
    const flush = () => queue.splice(0).forEach((read) => framed.send(read));
    output.on("data", (bytes) => {
      unread = Buffer.concat([unread, bytes]);
      while (unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE()) {
        const end = 2 + unread.readUInt16BE();
        queue.push(unread.subarray(2, end));
        unread = unread.subarray(end);
        if (queue.length > MOST_QUEUED_READS) return framed.terminate();
        if (this.lagMs === 0) flush();
        else if (queue.length === 1) setTimeout(flush, this.lagMs);
      }
    });
  }

  async close() {
    this.#server.close().closeAllConnections();
    for (const client of this.#sockets.clients) client.terminate();
    await Promise.all(this.#changes);
    this.boxes.close();
  }
}
