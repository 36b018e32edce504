import assert from "node:assert/strict";
import fs from "node:fs";
import net from "node:net";

import { WebSocketServer } from "ws";

import {
  environment,
  listening,
  network,
  trustedCertificate,
  website,
} from "./support/boundary.mjs";
import { asOrdinaryUser, assertRefused, SELF } from "./support/install.mjs";
import { descendants } from "./support/processes.mjs";
import { inject, SECRET, setSecret } from "./support/secrets.mjs";

const INJECT = inject("api.test");

const credentials = (site) => site.requests.splice(0).map(({ headers }) => headers.authorization);

const mentionsOfKeys = (bytes) => bytes.toString("latin1").split("PRIVATE KEY").length - 1;

function memoryOf(pid) {
  const memory = fs.openSync(`/proc/${pid}/mem`, "r");
  const regions = fs.readFileSync(`/proc/${pid}/maps`, "utf8").matchAll(/^(\w+)-(\w+) rw/gm);
  const parts = [...regions].map(([, from, to]) => {
    const part = Buffer.alloc(Number(BigInt(`0x${to}`) - BigInt(`0x${from}`)));
    fs.readSync(memory, part, 0, part.length, BigInt(`0x${from}`));
    return part;
  });
  fs.closeSync(memory);
  return Buffer.concat(parts);
}

asOrdinaryUser("secrets", (test) => {
  test("promise 12: secrets stay outside", async (install) => {
    const tls = await trustedCertificate(install, "api.test");
    const site = await website(
      install,
      ({ headers }, response) => response.end(`${headers.authorization}\n`),
      tls,
    );
    await setSecret(install);
    const flags = ["-c", "c", ...environment(install, network(`api.test:${site.port}`), INJECT)];
    const url = `https://api.test:${site.port}/`;
    const blanked = `Bearer ${"*".repeat(SECRET.length)}\n`;
    for (const script of [
      `curl -sS -H 'authorization: mine' ${url} | tee answer`,
      `node -e 'fetch("${url}").then((r) => r.text()).then((t) => process.stdout.write(t))'`,
      `python3 -c 'import urllib.request as u; print(u.urlopen("${url}").read().decode(), end="")'`,
    ]) {
      assert.equal(await install.output(script, ...flags), blanked);
    }
    await install.bash(`git ls-remote ${url}`, ...flags);
    assert.deepEqual(new Set(credentials(site)), new Set([`Bearer ${SECRET}`]));

    const keeper = `import os, time, urllib.request as u; kept = u.urlopen("${url}").read(); os.fork() and os._exit(0); time.sleep(600)`;
    await install.output(`python3 -c '${keeper}' >/dev/null`, ...flags);
    const dump = await install.bash(
      "env; cat /proc/*/environ; find / -xdev -type f -not -path '/usr/*' -exec cat {} +; cat /run/carrel/*.pem",
      ...flags,
      "--user",
      "root",
    );
    assert.ok(dump.bytes.includes(blanked));
    assert.ok(!dump.bytes.includes(SECRET));
    assert.ok(!dump.bytes.includes("PRIVATE KEY-----"));
    // Settings that come from the host may mention keys, as ImageMagick's table of file types does.
    const mentioning = await install.output(
      "grep -rlsF 'PRIVATE KEY' /etc; true",
      ...flags,
      "--user",
      "root",
    );
    const fromHost = mentioning
      .split("\n")
      .filter(Boolean)
      .map((file) => fs.readFileSync(file));
    assert.ok(fromHost.every((bytes) => dump.bytes.includes(bytes)));
    assert.equal(mentionsOfKeys(dump.bytes), mentionsOfKeys(Buffer.concat(fromHost)));
    if (SELF.uid === 0) {
      const { pid } = await install.json("status");
      const inside = descendants(pid).filter(
        (each) => fs.readlinkSync(`/proc/${each}/ns/pid`) !== fs.readlinkSync("/proc/self/ns/pid"),
      );
      const memory = Buffer.concat(inside.map(memoryOf));
      assert.ok(memory.includes(blanked) && !memory.includes(SECRET));
    }

    // Someone pastes it where it does not belong.
    const pasted = await install.bash(`curl ${SECRET}.test`, ...flags, "--cwd", `/${SECRET}`);
    assertRefused(pasted, 125, "not_found", /\[secret\]/);
    assert.match(
      (await install.bash(`curl -s ${SECRET}.test`, ...flags)).stderr,
      /blocked: network \[secret\]\.test/,
    );
    assert.deepEqual(
      (await install.json("secret", "ls")).map(({ name }) => name),
      ["api"],
    );
    await install.run(["stop"]);
    assert.equal(
      (await install.host(`grep -rlsF -D skip -e ${SECRET} -e 'PRIVATE KEY-----' home`)).stdout,
      "",
    );
    assert.equal(fs.statSync(`${install.home}/secret.key`).mode & 0o777, 0o600);
    assert.equal(await install.output(`curl -sS ${url}`, ...flags), blanked);
  });

  test("the header goes to its host, and nowhere else", async (install) => {
    const tls = await trustedCertificate(install, "api.test", "other.test");
    const other = await website(install);
    const redirect = ({ url }, response) =>
      response
        .writeHead(url === "/away" ? 302 : 200, { location: `http://other.test:${other.port}/` })
        .end();
    const [secure, plain] = [
      await website(install, redirect, tls),
      await website(install, redirect),
    ];
    await setSecret(install);
    const allow = [
      `api.test:${secure.port}`,
      `api.test:${plain.port}`,
      `other.test:${other.port}`,
      `other.test:${secure.port}`,
    ];
    const flags = [
      "-c",
      "c",
      ...environment(install, network(...allow), INJECT, inject(`api.test:${plain.port}`)),
    ];
    const status = (options) =>
      install.output(`curl -s -o /dev/null -w '%{http_code}' ${options}; true`, ...flags);
    for (const [site, url] of [
      [secure, `https://api.test:${secure.port}`],
      [plain, `http://api.test:${plain.port}`],
    ]) {
      assert.equal(await status(`-L ${url}/away`), "200");
      assert.deepEqual(
        [credentials(site), credentials(other)],
        [[`Bearer ${SECRET}`], [undefined]],
      );
      for (const options of [
        "-H 'Host: other.test'",
        "--request-target http://other.test/",
        "-X TRACE",
      ])
        assert.equal(await status(`${options} ${url}`), "421");
      await install.output(`curl -s ${url} --next -H 'Host: other.test' ${url}; true`, ...flags);
      await install.output(
        `printf streamed | curl -sS -T - ${url}/up --next -d posted ${url}`,
        ...flags,
      );
      assert.deepEqual(
        site.requests.map(({ body }) => body),
        ["", "streamed", "posted"],
      );
      assert.deepEqual(credentials(site), Array(3).fill(`Bearer ${SECRET}`));
    }
    // Another host's TLS is its own.
    assert.match(
      await install.output(`curl -skv https://other.test:${secure.port} 2>&1`, ...flags),
      /issuer: CN=test\n/,
    );
    assert.deepEqual(credentials(secure), [undefined]);
  });

  test("the header is not sent without TLS, unless it names that port", async (install) => {
    const site = await website(install);
    await setSecret(install);
    const flags = environment(install, network(`api.test:${site.port}`), INJECT);
    const result = await install.bash(`curl -sS api.test:${site.port}`, ...flags);
    assert.equal(result.stdout, "served\n");
    assert.match(result.stderr, /Authorization was not added .* without TLS; use https/);
    assert.deepEqual(credentials(site), [undefined]);
  });

  test("a server that is not who it should be gets nothing", async (install) => {
    const site = await website(install, undefined, await trustedCertificate(install, "other.test"));
    await setSecret(install);
    const flags = environment(install, network(`api.test:${site.port}`), INJECT);
    const result = await install.bash(
      `curl -s -w '%{http_code}' https://api.test:${site.port}`,
      ...flags,
    );
    assert.match(result.stdout, /hostname mismatch.*502$/s);
    assert.match(result.stderr, /was allowed, and failed: TLS with api\.test/);
    assert.deepEqual(site.requests, []);
  });

  test("WebSocket and other protocols pass, and malformed ones end only their connection", async (install) => {
    const site = await website(install);
    new WebSocketServer({ server: site.server }).on("connection", (socket, { headers }) =>
      socket.on("message", (text) =>
        socket.send(`${text} ${headers.authorization === `Bearer ${SECRET}`}`),
      ),
    );
    const greeter = await listening(
      install,
      net.createServer((socket) => socket.end("SSH-2.0-test\n")),
    );
    await setSecret(install);
    const flags = environment(
      install,
      network(`api.test:${site.port}`, `api.test:${greeter}`),
      INJECT,
      inject(`api.test:${site.port}`),
    );
    // Debian 12's Node has no WebSocket client of its own.
    const client = install.path("ws");
    fs.cpSync(new URL(".", import.meta.resolve("ws")), client, { recursive: true });
    flags.push("--mount", `${client}:/opt/ws`);
    const script = String.raw`
      for bytes in '\x16\x03\x01\x00\x05hello' 'GET / HTTP/9\r\n\r\n' 'POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n'; do
        exec 3<>/dev/tcp/api.test/${site.port}; printf "$bytes" >&3; cat <&3 2>&1 | grep -ac ' 400 '
      done
      cat </dev/tcp/api.test/${greeter}
      node -e 'const s = new (require("/opt/ws"))("ws://api.test:${site.port}"); s.onopen = () => s.send("hi"); s.onmessage = (m) => (console.log(m.data), s.close())'`;
    assert.equal(await install.output(script, ...flags), "0\n1\n1\nSSH-2.0-test\nhi true\n");
    assert.deepEqual(site.requests, []);
  });

  test("a secret that is missing, or unfit, is refused before anything runs", async (install) => {
    const site = await website(install);
    const host = `api.test:${site.port}`;
    const flags = ["-c", "c", ...environment(install, network(host), inject(host))];
    const refused = async (pattern) =>
      assertRefused(await install.bash("true", ...flags), 125, "invalid_environment", pattern);
    await refused(/no secret 'api'.*carrel secret set api/s);
    await setSecret(install, "two\nlines");
    await refused(/line break/);
    assert.deepEqual(await install.json("ls"), []);
    assertRefused(
      await install.run(["secret", "set", "api"], { input: "\n" }),
      1,
      "invalid_request",
      /empty/,
    );
    const inArguments = await install.run(["secret", "set", "api", SECRET]);
    assertRefused(inArguments, 2, "invalid_request", /pipe it in/);
    assert.ok(!inArguments.stderr.includes(SECRET));

    for (const value of ["first-value", "second-value"]) {
      await setSecret(install, value);
      await install.output(`curl -s api.test:${site.port}`, ...flags);
      assert.deepEqual(credentials(site), [`Bearer ${value}`]);
    }
    await install.run(["stop"]);
    fs.rmSync(`${install.home}/secret.key`);
    await refused(/key that sealed .* is gone/);
    await install.json("secret", "rm", "api");
    await refused(/no secret/);
  });
});
