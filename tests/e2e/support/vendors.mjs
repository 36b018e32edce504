// The three kinds of provider that make a machine for each sandbox, behind one interface:
//   setting()        the lines of an environment file, which must come before any table
//   machines()       each { id, isRunning }
//   cutLinks()       ends every connection, and no machine
//   halt(id)         ends a machine's processes, and keeps its files
//   erase(id)        destroys it
//   holdCreations()  resolves with a function that lets the answer go, once a machine is made
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { Boxes } from "./boxes.mjs";
import { DAYTONA_KEY, DaytonaStandIn } from "./daytona.mjs";
import { Install, until } from "./install.mjs";
import { isRunning } from "./processes.mjs";
import { serve } from "./server.mjs";

function settingOf(fields) {
  const pairs = Object.entries(fields).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  return `provider = "other"\nproviders.other = { ${pairs.join(", ")} }\n`;
}

export const isCreation = ({ method, url }) => method === "POST" && /\/sandbox(es)?$/.test(url);

/** Stands before a service, to break its connections and spoil its answers. */
class Front {
  requests = [];
  /** May answer by itself, and then returns true. */
  before = () => false;
  /** The same, once the service has answered. */
  after = () => false;
  #sockets = new Set();

  static async start(install, port) {
    const front = new Front();
    const server = http.createServer((...exchange) => front.#pass(port, ...exchange));
    server.on("connection", (socket) =>
      front.#sockets.add(socket.on("close", () => front.#sockets.delete(socket))),
    );
    server.on("upgrade", ({ method, url, headers }, socket) => {
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
      const onward = net.connect({ port, host: "127.0.0.1", noDelay: true });
      onward.write([`${method} ${url} HTTP/1.1`, ...lines, "", ""].join("\r\n"));
      for (const [from, to] of [
        [socket, onward],
        [onward, socket],
      ])
        from
          .on("error", () => {})
          .on("close", () => to.destroy())
          .pipe(to);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    install.cleanUps.push(() => (server.close(), front.cut()));
    return Object.assign(front, { url: `http://127.0.0.1:${server.address().port}` });
  }

  #pass(port, request, response) {
    const { method, url, headers } = request;
    this.requests.push(request);
    if (this.before(request, response)) return;
    const onward = http.request({ host: "127.0.0.1", port, method, path: url, headers });
    request.pipe(onward.on("error", () => response.destroy()));
    onward.on("response", async (answer) => {
      answer.on("error", () => response.destroy());
      if ((await this.after(request, response)) || response.destroyed) return answer.destroy();
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      response.on("close", () => answer.destroy());
    });
  }

  cut() {
    for (const socket of this.#sockets) socket.destroy();
  }

  holdCreations() {
    return new Promise((made) => {
      this.after = (request) =>
        isCreation(request) &&
        new Promise((release) => {
          this.after = () => false;
          made(() => release(false));
        });
    });
  }
}

/**
 * Gives an E2B service the longest run of a tier: `endAt` stops there, with no word of it, and a
 * pause starts a new run. The service's clock is an hour ahead.
 */
function limitRuns(front, url, longestMs) {
  const now = () => Date.now() + 3_600_000;
  let startedAt;
  front.before = (request, response) => {
    if (request.url.endsWith("/pause")) startedAt = undefined;
    else startedAt ??= now();
    if (request.method !== "GET" || !/^\/sandboxes\/[^/]+$/.test(request.url)) return false;
    const headers = { "x-api-key": request.headers["x-api-key"] };
    return fetch(url + request.url, { headers }).then(async (answer) => {
      const times = { startedAt: new Date(startedAt), endAt: new Date(startedAt + longestMs) };
      response.writeHead(answer.status, { date: new Date(now()).toUTCString() });
      response.end(JSON.stringify({ ...(await answer.json()), ...times }));
    });
  };
}

async function service(install, port, key, fields, more) {
  const front = await Front.start(install, port);
  await install.run(["secret", "set", "vendor"], { input: key });
  return {
    front,
    key,
    setting: (others) => settingOf({ ...fields(front.url), key: "${secret:vendor}", ...others }),
    cutLinks: () => front.cut(),
    holdCreations: () => front.holdCreations(),
    ...more,
  };
}

export const VENDORS = {
  async command(install) {
    const boxes = new Boxes();
    install.cleanUps.push(() => boxes.close());
    const [carriers, hold] = [install.write("carriers", ""), install.path("hold")];
    const commands = {
      create: `${boxes.line("create")} && echo $$ >>${carriers} && while [ -e ${hold} ]; do sleep 0.01; done`,
      connect: `echo $$ >>${carriers}; exec ${boxes.line("enter", "sh")}`,
      stop: boxes.line("stop"),
      destroy: boxes.line("destroy"),
    };
    const started = () => fs.readFileSync(carriers, "utf8").split("\n").filter(Boolean);
    return {
      commands,
      setting: (others) =>
        `${settingOf({ kind: "command", ...commands, ...others })}network.enforce = false\n`,
      machines: () => boxes.list(),
      cutLinks: () =>
        started()
          .filter(isRunning)
          .forEach((pid) => process.kill(-pid, "SIGKILL")),
      halt: (id) => boxes.run("stop", id),
      erase: (id) => boxes.run("destroy", id),
      async holdCreations() {
        const earlier = started().length;
        fs.writeFileSync(hold, "");
        await until("a machine is made", () => started().length > earlier);
        return () => fs.rmSync(hold);
      },
    };
  },

  async e2b(install) {
    const second = new Install(install.user);
    install.cleanUps.push(() => second.close());
    const server = await serve(second, "--grace", "0");
    const key = (await second.json("e2b", "env")).E2B_API_KEY;
    const control = async (method, path) => {
      const response = await fetch(server.url + path, { method, headers: { "x-api-key": key } });
      return method === "GET" ? response.json() : response.text();
    };
    return service(install, server.port, key, (url) => ({ kind: "e2b", url }), {
      machines: async () =>
        (await control("GET", "/v2/sandboxes")).map((each) => ({
          id: each.sandboxID,
          isRunning: each.state === "running",
          limitMinutes: Math.round((Date.parse(each.endAt) - Date.now()) / 60_000),
          labels: each.metadata,
        })),
      limitRuns(longestMs) {
        limitRuns(this.front, server.url, longestMs);
      },
      keyOfAnother: async () => (await second.json("e2b", "env", "--tenant", "rival")).E2B_API_KEY,
      halt: (id) => second.run(["sleep", id]),
      erase: (id) => control("DELETE", `/sandboxes/${id}`),
    });
  },

  async daytona(install) {
    const standIn = await DaytonaStandIn.start();
    install.cleanUps.push(() => standIn.close());
    const bring = async (id, meanwhile, verb, to) => {
      const sandbox = standIn.sandboxes.get(id);
      await until("it has settled", () => /started|stopped/.test(sandbox.state));
      standIn.change(sandbox, "started stopped", meanwhile, verb, to);
      await until("it has changed", () => sandbox.state !== meanwhile);
    };
    const fields = (url) => ({ kind: "daytona", url: `${url}/api` });
    return service(install, standIn.port, DAYTONA_KEY, fields, {
      standIn,
      machines: () =>
        [...standIn.sandboxes.values()].map(({ id, state, autoStopInterval, labels }) => ({
          id,
          isRunning: state !== "stopped",
          limitMinutes: autoStopInterval,
          labels,
        })),
      halt: (id) => bring(id, "stopping", "stop", "stopped"),
      erase: (id) => bring(id, "destroying", "destroy", null),
    });
  },
};
