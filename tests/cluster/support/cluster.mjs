import { randomBytes, randomUUID } from "node:crypto";
import { Install, ORDINARY, until } from "../../e2e/support/install.mjs";
import { Client, startServer } from "../../e2e/support/server.mjs";
import { CREDENTIALS, freePort, Gate, newDatabase, sql } from "./servers.mjs";

/** One node: its install, for commands on its own socket, and `api`, an admin's client of its port. */
class Node {
  constructor(cluster, name, install) {
    Object.assign(this, { cluster, name, install });
    Object.assign(install.env, CREDENTIALS);
  }

  async start(...more) {
    const { database, bucket, key, flags } = this.cluster;
    this.port ??= await freePort();
    this.nodePort ??= await freePort();
    this.server = await startServer(
      this.install,
      ...[
        "--listen",
        `127.0.0.1:${this.port}`,
        "--node-address",
        `127.0.0.1:${this.nodePort}`,
        "--node",
        this.name,
        "--database",
        database,
      ],
      ...[
        "--secret-key",
        this.install.write("key", key, 0o600),
        ...(bucket ? ["--bucket", bucket] : []),
        ...flags,
        ...more,
      ],
    );
    this.cluster.token ??= (await this.install.json("token", "create", "--admin")).token;
    this.api = new Client(this.server.url, this.cluster.token);
    return this;
  }

  signal(name) {
    this.server.child.kill(name);
    return name === "SIGKILL" || name === "SIGTERM" ? this.server.ended : undefined;
  }
}

export class Cluster {
  nodes = [];
  key = randomBytes(32).toString("hex");

  /** `store` may be null, for a cluster without a bucket. `flags` are those of each `serve`. */
  static async open(postgres, store, ...flags) {
    const cluster = Object.assign(new Cluster(), {
      database: newDatabase(postgres.url),
      flags,
      prefix: randomUUID(),
    });
    if (store) {
      cluster.gate = await Gate.before(store.port);
      cluster.bucket = `http://127.0.0.1:${cluster.gate.port}/carrel/${cluster.prefix}`;
    }
    return cluster;
  }

  /** It is not started yet. */
  add(name, user = ORDINARY) {
    this.nodes.push(new Node(this, name, new Install(user)));
    return this.nodes.at(-1);
  }

  async start(names, user) {
    for (const name of names) await this.add(name, user).start();
    return this.nodes;
  }

  sql(text) {
    return sql(this.database, text);
  }

  async ownerOf(id, asked = this.nodes[0]) {
    const { conversations } = await asked.api.ok("GET", "/v1/conversations?limit=1000");
    return this.nodes.find(
      ({ name }) => name === conversations.find((each) => each.id === id).node,
    );
  }

  saved(count) {
    return until(
      `${count} disks are saved`,
      () => this.sql("SELECT count(*) FROM saved_trees WHERE kind = 'disks'") === `${count}`,
    );
  }

  async close() {
    for (const { server } of this.nodes) server?.child.kill("SIGCONT");
    const closed = await Promise.allSettled(this.nodes.map(({ install }) => install.close()));
    this.gate?.close();
    for (const { reason } of closed) if (reason) throw reason;
  }
}

/** Repeats a call for as long as its error says that nothing ran. */
export function patiently(api, method, path, body) {
  return until("a node answers", async () => {
    const reply = await api.call(method, path, body);
    return !reply.body.error?.retryable && reply;
  });
}
