// What a cluster stands on: Debian's PostgreSQL and conda-forge's SeaweedFS, on loopback.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { postgresPrograms } from "../../e2e/support/host.mjs";
import { until } from "../../e2e/support/install.mjs";
import { descendants } from "../../e2e/support/processes.mjs";

export const PASSWORD = "made-up-password";
export const CREDENTIALS = { AWS_ACCESS_KEY_ID: "test", AWS_SECRET_ACCESS_KEY: "made-up-s3-key" };
export const NO_WEED = process.env.CARREL_TEST_WEED ? "" : "it needs SeaweedFS, from micromamba";

const AS_SERVER =
  process.getuid() === 0
    ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    : ["env"];

const listens = (server) => once(server, "listening").catch(() => false);

/** Below the range from which the kernel picks, so that nothing takes it while its server is down. */
export async function freePort() {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 18_000);
    // This name is held until the process ends, so that no test is given the same port meanwhile.
    const claim = net.createServer().listen(`\0carrel-test-port-${port}`).unref();
    if (!(await listens(claim))) continue;
    const listener = net.createServer().listen(port, "127.0.0.1");
    if (await listens(listener)) {
      await once(listener.close(), "close");
      return port;
    }
  }
}

export function sql(url, text) {
  return execFileSync("psql", ["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", text, url])
    .toString()
    .trim();
}

/** Makes a database beside that one, and returns its URL. */
export function newDatabase(url) {
  const name = `d${randomUUID().replaceAll("-", "")}`;
  sql(url, `CREATE DATABASE ${name}`);
  return url.replace(/[^/]*$/, name);
}

export class Postgres {
  folder = fs.mkdtempSync("/var/tmp/carrel-postgres-");
  #programs = postgresPrograms();

  static async open(...settings) {
    const server = Object.assign(new Postgres(), { port: await freePort(), settings });
    server.url = `postgres://test:${PASSWORD}@127.0.0.1:${server.port}/postgres`;
    if (process.getuid() === 0) fs.chownSync(server.folder, 65534, 65534);
    fs.writeFileSync(`${server.folder}/password`, PASSWORD);
    const [program, ...flags] = [
      ...AS_SERVER,
      `${server.#programs}/initdb`,
      "-NU",
      "test",
      "-A",
      "scram-sha-256",
    ];
    execFileSync(program, [...flags, "--pwfile=password", "data"], {
      cwd: server.folder,
      stdio: "ignore",
    });
    await server.start();
    return server;
  }

  async start() {
    const [program, ...flags] = [
      ...AS_SERVER,
      `${this.#programs}/postgres`,
      "-D",
      "data",
      "-h",
      "127.0.0.1",
    ];
    this.child = spawn(program, [...flags, "-k", "", "-p", this.port, ...this.settings], {
      cwd: this.folder,
    });
    let log = "";
    this.child.stderr.on("data", (chunk) => (log += chunk));
    await until("PostgreSQL is ready", () => log.includes("ready to accept"));
  }

  async stop() {
    if (this.child.kill("SIGINT")) await once(this.child, "close");
  }

  async close() {
    await this.stop();
    fs.rmSync(this.folder, { recursive: true });
  }
}

export class Seaweed {
  folder = fs.mkdtempSync("/var/tmp/carrel-seaweed-");

  static async open(attempts = 3) {
    const store = new Seaweed();
    const credentials = [
      { accessKey: CREDENTIALS.AWS_ACCESS_KEY_ID, secretKey: CREDENTIALS.AWS_SECRET_ACCESS_KEY },
    ];
    const identities = [{ name: "test", credentials, actions: ["Admin", "Read", "Write", "List"] }];
    fs.writeFileSync(`${store.folder}/s3.json`, JSON.stringify({ identities }));
    const ports = {};
    for (const part of ["master", "volume", "filer", "s3"])
      for (const kind of ["port", "port.grpc"]) ports[`${part}.${kind}`] = await freePort();
    const settings = {
      ...ports,
      dir: ".",
      ip: "127.0.0.1",
      "ip.bind": "127.0.0.1",
      "s3.config": "s3.json",
      "s3.port.iceberg": 0,
      "master.telemetry": false,
      "master.volumeSizeLimitMB": 256,
      "master.raftHashicorp": true,
      "volume.max": 64,
      "volume.minFreeSpace": "100MiB",
    };
    const flags = Object.entries(settings).map(([name, value]) => `-${name}=${value}`);
    store.child = spawn(process.env.CARREL_TEST_WEED, ["server", "-s3", ...flags], {
      cwd: store.folder,
      env: { HOME: store.folder },
      stdio: "ignore",
    });
    store.port = ports["s3.port"];
    store.url = `http://127.0.0.1:${store.port}/carrel`;
    // It ends if something has taken one of its ports since they were chosen.
    const hasEnded = () => attempts > 1 && store.child.exitCode !== null;
    await until("SeaweedFS takes a bucket", () => hasEnded() || store.call("PUT", "") !== null);
    if (hasEnded()) {
      fs.rmSync(store.folder, { recursive: true });
      return Seaweed.open(attempts - 1);
    }
    await until("SeaweedFS takes an object", () => store.call("PUT", "/probe", "x") !== null);
    return store;
  }

  /** The body of the answer, or null for a failure. */
  call(method, path, body) {
    const login = `${CREDENTIALS.AWS_ACCESS_KEY_ID}:${CREDENTIALS.AWS_SECRET_ACCESS_KEY}`;
    const flags = [
      // First, or curl reads the user's .curlrc all the same.
      "--disable",
      "-fs",
      "-m",
      "5",
      "--noproxy",
      "*",
      "--aws-sigv4",
      "aws:amz:us-east-1:s3",
      "-u",
      login,
      "-H",
      "x-amz-content-sha256: UNSIGNED-PAYLOAD",
      "-X",
      method,
    ];
    try {
      return execFileSync("curl", [
        ...flags,
        ...(body ? ["-H", "content-type: text/plain", "-d", body] : []),
        this.url + path,
      ]).toString();
    } catch {
      return null;
    }
  }

  /** The keys beneath a prefix. */
  keys(prefix) {
    return [...this.call("GET", `?list-type=2&prefix=${prefix}`).matchAll(/<Key>(.*?)</g)].map(
      ([, key]) => key,
    );
  }

  async close() {
    for (const pid of descendants(this.child.pid)) process.kill(pid, "SIGKILL");
    if (this.child.kill("SIGKILL")) await once(this.child, "close");
    fs.rmSync(this.folder, { recursive: true });
  }
}

/** Passes connections on to a port, until it is shut: to its callers, the server has then stopped. */
export class Gate {
  isShut = false;
  #sockets = new Set();

  static async before(port) {
    const gate = new Gate();
    gate.server = net.createServer({ noDelay: true }, (socket) => {
      if (gate.isShut) return void socket.destroy();
      const onward = net.connect({ port, host: "127.0.0.1", noDelay: true });
      gate.#sockets.add(socket.on("close", () => gate.#sockets.delete(socket)));
      for (const [from, to] of [
        [socket, onward],
        [onward, socket],
      ])
        from.on("error", () => to.destroy()).pipe(to);
    });
    await once(gate.server.listen(0, "127.0.0.1"), "listening");
    return Object.assign(gate, { port: gate.server.address().port });
  }

  shut() {
    this.isShut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  close() {
    this.shut();
    this.server.close();
  }
}
