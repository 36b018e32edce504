// Makes a test's `serve` three nodes behind a balancer, which sends each request to the next one.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { Install } from "../../e2e/support/install.mjs";
import { CREDENTIALS, newDatabase } from "./servers.mjs";

/** These are about one daemon: its SQLite file, its starting on demand, its quota and capacity. */
export const FOR_ONE_DAEMON =
  /only its hash is stored|label is one short line|`e2b env` says what is missing|a tenant at its quota|only a paused sandbox gives up its place/;
const REQUEST_LINE = /^[A-Z]+ \S+ HTTP\/1\.[01]\r\n/;

/** It passes bytes on as they are, so that malformed requests stay so. */
async function balance(install, ports, port) {
  let turn = 0;
  const sockets = new Set();
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    let node;
    let isAnswered = true;
    const choose = () => {
      node?.removeAllListeners("close").unpipe(client).destroy();
      node = net.connect({
        port: ports[turn++ % ports.length],
        host: "127.0.0.1",
        allowHalfOpen: true,
        noDelay: true,
      });
      node
        .on("error", () => client.resetAndDestroy())
        .on("data", () => (isAnswered = true))
        .on("drain", () => client.resume())
        .pipe(client);
      isAnswered = false;
    };
    sockets.add(client);
    client.on("data", (bytes) => {
      if (
        !node ||
        (isAnswered && REQUEST_LINE.test(bytes.latin1Slice(0, Math.min(bytes.length, 8192))))
      )
        choose();
      if (!node.write(bytes)) client.pause();
    });
    client
      .on("error", () => {})
      .on("end", () => node?.end())
      .on("close", () => (sockets.delete(client), node?.destroy()));
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  const close = () => (server.close(), sockets.forEach((each) => each.destroy()));
  install.cleanUps.push(close);
  return { port: server.address().port, close };
}

export async function startSpread(startServer, install, flags) {
  const { url, bucket } = JSON.parse(process.env.CARREL_TEST_CLUSTER);
  const listen = flags.indexOf("--listen");
  const port = listen < 0 ? 0 : Number(flags.splice(listen, 2)[1].split(":").at(-1));
  if (!install.cluster) {
    install.cluster = {
      database: newDatabase(url),
      bucket: `${bucket}/${randomBytes(8).toString("hex")}`,
    };
    install.cluster.others = [new Install(install.user), new Install(install.user)];
    for (const other of install.cluster.others) install.cleanUps.push(() => other.close());
    // What the test has done before it starts its server.
    if (fs.existsSync(`${install.home}/carrel.db`))
      await install.run(["migrate", "--database", install.cluster.database]);
    const own = `${install.home}/secret.key`;
    install.cluster.key = fs.existsSync(own)
      ? own
      : install.write("cluster-key", randomBytes(32).toString("hex"));
  }
  const { database, key, others } = install.cluster;
  const nodes = [];
  for (const each of [install, ...others]) {
    Object.assign(each.env, CREDENTIALS);
    if (install.env.SSL_CERT_FILE) each.env.SSL_CERT_FILE = install.env.SSL_CERT_FILE;
    nodes.push(
      await startServer(
        each,
        ...flags,
        "--database",
        database,
        "--bucket",
        install.cluster.bucket,
        "--secret-key",
        key,
      ),
    );
  }
  const front = await balance(
    install,
    nodes.map((each) => each.port),
    port,
  );
  const kill = (signal) => nodes.map(({ child }) => child.kill(signal))[0];
  return {
    ...nodes[0],
    child: { pid: nodes[0].child.pid, kill },
    ended: Promise.all(nodes.map((each) => each.ended)).then(([first]) => (front.close(), first)),
    url: `http://127.0.0.1:${front.port}`,
    port: front.port,
    log: () => nodes.map((each) => each.log()).join(""),
  };
}
