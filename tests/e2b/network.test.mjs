import assert from "node:assert/strict";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import fs from "node:fs";

import { WebSocket } from "ws";

import { network, trustedCertificate, website } from "../e2e/support/boundary.mjs";
import { environment } from "../e2e/support/bundles.mjs";
import { until } from "../e2e/support/install.mjs";
import { withCurrentSdk, withEachSdk } from "./support/sdk.mjs";

const ALL = "0.0.0.0/0";
const MIRROR = fs.readFileSync(
  fileURLToPath(new URL("support/mirror.py", import.meta.url)),
  "utf8",
);

async function withSites(rig) {
  const site = await website(rig.install);
  await environment(rig.install, "open", network(`app.test:${site.port}`, `api.test:${site.port}`));
  const fetches = (sandbox, name) =>
    sandbox.commands.run(`curl -s http://${name}.test:${site.port}/ || :`);
  const reached = async (sandbox) => {
    const names = [];
    for (const name of ["app", "api", "other"])
      if ((await fetches(sandbox, name)).stdout) names.push(name);
    return names.join(" ");
  };
  return { site, fetches, reached };
}

async function withMirror(rig, options) {
  const sandbox = await rig.create(options);
  await sandbox.files.write("mirror.py", MIRROR);
  await new Promise(
    (onStdout) => void sandbox.commands.run("python3 mirror.py", { background: true, onStdout }),
  );
  return sandbox;
}

withEachSdk("the network", (test) => {
  test("a request narrows its environment's network, at every door, and denials are recorded", async (rig) => {
    const { site, fetches, reached } = await withSites(rig);
    const create = (options) => rig.create("open", options);
    assert.equal(await reached(await create()), "app api");
    assert.equal(await reached(await create({ allowInternetAccess: false })), "");
    assert.equal(await reached(await create({ network: { denyOut: ["10.0.0.0/8"] } })), "app api");
    assert.equal(
      await reached(
        await create({ network: { denyOut: ["127.0.0.0/8"], allowOut: ["api.test"] } }),
      ),
      "api",
    );
    assert.equal(
      await reached(await create({ network: { denyOut: [ALL], allowOut: ["127.0.0.1"] } })),
      "app api",
    );

    const sandbox = await create({ network: { denyOut: [ALL], allowOut: ["app.test"] } });
    assert.equal(await reached(sandbox), "app");
    assert.match(
      (await fetches(sandbox, "api")).stderr,
      /^carrel: blocked: network api.test: .*own network rules/,
    );
    assert.match(
      (await fetches(sandbox, "other")).stderr,
      /^carrel: blocked: network other.test: .*carrel allow \w+ other.test$/m,
    );
    const denials = await rig.install.json("denials", sandbox.sandboxId);
    assert.deepEqual(denials.map(({ target }) => target).sort(), ["api.test", "other.test"]);
    assert.equal(
      await rig.install.output(
        `curl -s http://api.test:${site.port}/ || :`,
        "-c",
        sandbox.sandboxId,
      ),
      "",
    );
    const { allowOut, denyOut } = (await sandbox.getInfo()).network;
    assert.deepEqual([allowOut, denyOut], [["app.test"], [ALL]]);
    const forked = await rig.install.run(["fork", sandbox.sandboxId, "copy"]);
    assert.match(forked.stderr, /^carrel: conflict: .*network rules of its own/);

    await sandbox.updateNetwork({ denyOut: [ALL], allowOut: ["api.test"] });
    assert.equal(await reached(sandbox), "api");
    await environment(
      rig.install,
      "open",
      network(`app.test:${site.port}`, `other.test:${site.port}`),
    );
    assert.equal(await reached(sandbox), "");
    await sandbox.updateNetwork({});
    assert.equal(await reached(sandbox), "app other");
    await rig.install.json("fork", sandbox.sandboxId, "copy");
  });

  test("a request cannot widen it", async (rig) => {
    const { reached } = await withSites(rig);
    const sandbox = await rig.create("open");
    for (const [rules, complaint] of [
      ...["other.test", "*.test", "app.test:1", "localhost", "10.0.0.0/8", ALL].map((place) => [
        { denyOut: [ALL], allowOut: [place] },
        /^403: .*only narrow/,
      ]),
      [
        { rules: { "other.test": [{ transform: { headers: { A: "b" } } }] } },
        /^403: .*only narrow/,
      ],
      [{ allowOut: ["app.test"] }, /^400: .*does nothing without/],
      [{ denyOut: ["app.test"] }, /^400: .*no address or range/],
      [{ rules: { "app.test": [{ transform: { headers: { Host: "b" } } }] } }, /^400/],
      [{ rules: { "app.test": [{ transform: { headers: { A: "b\r\nC: d" } } }] } }, /^400/],
    ]) {
      await rig.refused(rig.create("open", { network: rules }), "SandboxError", complaint);
      await rig.refused(sandbox.updateNetwork(rules), "SandboxError", complaint);
    }
    assert.deepEqual(
      [await rig.conversations(), await reached(sandbox)],
      [[sandbox.sandboxId], "app api"],
    );
  });

  test("a port is reached by its host name, or by headers", async (rig) => {
    const sandbox = await withMirror(rig);
    const host = sandbox.getHost(8000);
    assert.equal(host, `8000-${sandbox.sandboxId}.localhost:${rig.server.port}`);
    const routed = { "e2b-sandbox-id": sandbox.sandboxId, "e2b-sandbox-port": "8000" };
    for (const headers of [{ host }, routed]) {
      const reply = await rig.request("POST", "/v1/conversations?a=%20", {
        headers: { ...headers, cookie: "a=b", authorization: "Bearer own" },
        body: "sent",
      });
      const seen = JSON.parse(reply.text);
      assert.deepEqual(
        [
          seen.path,
          seen.body,
          seen.cookie,
          seen.authorization,
          seen["e2b-sandbox-id"],
          reply.headers["set-cookie"],
        ],
        ["/v1/conversations?a=%20", "sent", "a=b", "Bearer own", undefined, ["c=d"]],
      );
    }
    const socket = new WebSocket(rig.server.url.replace("http", "ws"), { headers: { host } });
    await once(socket, "open");
    socket.send("there");
    assert.equal(`${(await once(socket, "message"))[0]}`, "there");
    await sandbox.pause();
    await until("the pause cuts it", () => socket.readyState === WebSocket.CLOSED);
    assert.match((await rig.request("GET", "/", { headers: { host } })).text, /was not found/);
    await sandbox.connect();
    assert.equal((await rig.request("GET", "/", { headers: { host } })).status, 200);

    const closed = await rig.request("GET", "/", { headers: { host: sandbox.getHost(8001) } });
    assert.match(`${closed.status} ${closed.text}`, /^502 .*running but port is not open/);
    assert.equal(
      (
        await rig.request("GET", "/files?path=/etc/passwd", {
          headers: { host: sandbox.getHost(49983) },
        })
      ).status,
      401,
    );
  });

  test("a port that is not public needs the traffic token", async (rig) => {
    const closed = { allowPublicTraffic: false, maskRequestHost: "inside:${PORT}" };
    const [sandbox, other] = [
      await withMirror(rig, { network: closed }),
      await rig.create({ network: closed }),
    ];
    const get = (token) =>
      rig.request("GET", "/", {
        headers: { host: sandbox.getHost(8000), "e2b-traffic-access-token": token },
      });
    for (const wrong of ["", other.trafficAccessToken, sandbox.envdAccessToken])
      assert.equal((await get(wrong)).status, 403);
    const seen = JSON.parse((await get(sandbox.trafficAccessToken)).text);
    assert.deepEqual([seen.host, seen["e2b-traffic-access-token"]], ["inside:8000", undefined]);
  });
});

withCurrentSdk("the network", (test) => {
  test("after `e2b env`, Node and Python trust https:// before a port's name, and still their own authorities", async (rig) => {
    const { install } = rig;
    const url = `https://${(await withMirror(rig)).getHost(8000)}/page`;
    const own = await trustedCertificate(install, "app.test");
    const site = await website(install, undefined, own);
    install.write("own.pem", own.cert);
    // These stand in for a resolver that leads the names to loopback, which not every machine has.
    install.write(
      "get.cjs",
      `const dns = require("dns"), { lookup } = dns;
dns.lookup = (_, ...rest) => lookup("127.0.0.1", ...rest);
fetch(process.argv[2]).then(async (reply) => console.log(await reply.text()));`,
    );
    install.write(
      "get.py",
      `import socket, sys, urllib.request
lookup = socket.getaddrinfo
socket.getaddrinfo = lambda _, *rest: lookup("127.0.0.1", *rest)
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).read().decode())`,
    );
    for (const client of ["node get.cjs", "python3 get.py"]) {
      const { stdout, stderr } =
        await install.host(`export NODE_EXTRA_CA_CERTS=own.pem SSL_CERT_FILE=own.pem
        ${client} ${url} || echo distrusted
        eval "$(carrel e2b env)"; ${client} ${url}; ${client} https://app.test:${site.port}/`);
      assert.match(stdout, /^distrusted\n.*"path": "\/page".*\nserved\n/, stderr);
    }
    delete install.env.SSL_CERT_FILE;
    const { NODE_EXTRA_CA_CERTS, SSL_CERT_FILE } = await install.json("e2b", "env");
    assert.match(
      (await install.host(`openssl x509 -noout -ext nameConstraints -in ${NODE_EXTRA_CA_CERTS}`))
        .stdout,
      /critical\s+Permitted:\s+DNS:localhost\s+Excluded:\s+IP:0\.0\.0\.0\/0\.0\.0\.0\s+IP:0:/,
    );
    assert.ok(fs.readFileSync(SSL_CERT_FILE, "utf8").split("BEGIN CERTIFICATE").length > 10);
  });

  test("a rule's header is added outside, as it was given, after a restart too", async (rig) => {
    await rig.install.run(["secret", "set", "operator"], { input: "the-operators-own" });
    const site = await website(
      rig.install,
      undefined,
      await trustedCertificate(rig.install, "app.test"),
    );
    await environment(
      rig.install,
      "open",
      network(`app.test:${site.port}`, `api.test:${site.port}`),
      '[[network.inject]]\nhost = "api.test"\nheader = "X-Key"\nvalue = "${secret:operator}"',
    );
    const rules = (host) => ({
      [host]: [{ transform: { headers: { "X-Key": "${secret:operator}" } } }],
    });
    await rig.refused(
      rig.create("open", { network: { rules: rules("api.test") } }),
      "SandboxError",
      /sets the header/,
    );
    const sandbox = await rig.create("open", { network: { rules: rules("app.test") } });
    await rig.restart();
    await rig.refused(sandbox.connect(), "SandboxError", /sandbox_restarted/);
    await sandbox.commands.run(`curl -sS https://app.test:${site.port}/`);
    assert.deepEqual(
      site.requests.map(({ headers }) => headers["x-key"]),
      ["${secret:operator}"],
    );
    assert.deepEqual((await sandbox.getInfo()).network.rules, rules("app.test"));
  });

  test("a narrowing takes back the hosts that were added before it", async (rig) => {
    const { site, reached } = await withSites(rig);
    const sandbox = await rig.create("open", { allowInternetAccess: false });
    await rig.install.output("true", "-c", sandbox.sandboxId, "--allow", `other.test:${site.port}`);
    assert.deepEqual(
      [await reached(sandbox), (await sandbox.getInfo()).allowInternetAccess],
      ["other", true],
    );
    const { snapshotId } = await sandbox.createSnapshot();
    assert.equal(await reached(await rig.create(snapshotId, { allowInternetAccess: false })), "");
    await sandbox.updateNetwork({ allowInternetAccess: false });
    assert.equal(await reached(sandbox), "");
    await rig.restart();
    assert.equal(await reached(await sandbox.connect({ onResume: "reboot" })), "");
  });

  test("a narrowing cuts the connections that it shuts", async (rig) => {
    const site = await website(rig.install, (_, response) => response.write("begun\n"));
    await environment(rig.install, "open", network(`app.test:${site.port}`));
    const sandbox = await rig.create("open");
    const reading = await sandbox.commands.run(`curl -sN http://app.test:${site.port}/`, {
      background: true,
    });
    await until("it has begun", () => reading.stdout);
    await sandbox.updateNetwork({ denyOut: ["127.0.0.1"] });
    assert.match(
      (await rig.refused(reading.wait(), "CommandExitError")).stderr,
      /blocked: network app.test/,
    );
  });

  test(
    "traffic resumes a sandbox that asked for that, until its key is revoked",
    async (rig) => {
      const sandbox = await withMirror(rig, {
        lifecycle: { onTimeout: "pause", autoResume: true },
      });
      const host = sandbox.getHost(8000);
      assert.equal(host, `8000-${sandbox.sandboxId}.boxes.test`);
      await sandbox.pause();
      assert.equal((await rig.request("GET", "/", { headers: { host } })).status, 200);
      await rig.install.json("token", "revoke", process.env.E2B_API_KEY);
      assert.equal((await rig.request("GET", "/", { headers: { host } })).status, 403);
    },
    "--domain",
    "boxes.test",
  );
});
