import assert from "node:assert/strict";
import net from "node:net";

import {
  denied,
  environment,
  listening,
  network,
  trustedCertificate,
  website,
} from "./support/boundary.mjs";
import { asOrdinaryUser } from "./support/install.mjs";
import { inject, MASKED, SECRET, setSecret } from "./support/secrets.mjs";

const rule = (host, methods, paths) =>
  `[[network.rules]]\nhost = "${host}"\nmethods = ${JSON.stringify(methods)}\npaths = ${JSON.stringify(paths)}\n`;

const STATUS = "curl -s --path-as-is -o /dev/null -w '%{http_code}'";
const urls = (site) => site.requests.splice(0).map(({ url }) => url);

asOrdinaryUser("rules of the proxy", (test) => {
  test("a host with rules allows only what they match, until more is allowed", async (install) => {
    const site = await website(install, undefined, await trustedCertificate(install, "api.test"));
    const host = `api.test:${site.port}`;
    const flags = [
      "-c",
      "c",
      ...environment(install, network(host), rule(host, ["GET"], ["/repos/mine/**"])),
    ];
    assert.equal(
      await install.output(`curl -fsS https://${host}/repos/mine/a/b?q=1`, ...flags),
      "served\n",
    );
    assert.deepEqual(urls(site), ["/repos/mine/a/b?q=1"]);

    const post = `curl -s -w '%{http_code}' -d x https://${host}/repos/mine/issues`;
    const refused = await install.result(post, ...flags);
    const target = `POST ${host}/repos/mine/issues`;
    assert.deepEqual(denied(refused), [target]);
    assert.match(refused.stdout, /denies POST .*carrel allow .*403$/s);

    for (const path of [
      "/repos/other",
      "/repos/minefield",
      "/repos/mine/../other",
      "/repos/mine/%2e%2e/other",
      "/repos/mine/..%2fother",
      "/repos/mine/..%5cother",
      "/repos/mine/..;/other",
      "/repos/mine/%252e%252e/other",
      "/repos/other?/repos/mine/",
    ])
      assert.match(
        await install.output(`${STATUS} 'https://${host}${path}'`, ...flags),
        /^40[03]$/,
        path,
      );
    assert.deepEqual(urls(site), []);

    await install.json("allow", "c", target);
    assert.equal(await install.output(post, ...flags), "served\n200");
    assert.equal(
      await install.output(`${STATUS} -d x https://${host}/repos/mine/keys`, ...flags),
      "403",
    );
    await install.json("allow", "c", "--remove", target);
    assert.match(await install.output(post, ...flags), /403$/);
    assert.deepEqual(urls(site), ["/repos/mine/issues"]);
  });

  test("a header goes only with the requests that it names", async (install) => {
    const site = await website(install, undefined, await trustedCertificate(install, "api.test"));
    const host = `api.test:${site.port}`;
    await setSecret(install);
    const flags = environment(
      install,
      network(host),
      inject("api.test", 'methods = ["GET"]\npaths = ["/mine/*"]'),
    );
    await install.output(
      `curl -fsS https://${host}/{mine/a,other} --next -d x https://${host}/mine/a`,
      ...flags,
    );
    assert.deepEqual(
      site.requests.map(({ headers }) => headers.authorization),
      [`Bearer ${SECRET}`, undefined, undefined],
    );
  });

  test("a range has the bytes that were asked for, and no part of the secret", async (install) => {
    const text = (given) => `${"0123456789".repeat(80)}${given}${"abcdefghij".repeat(80)}`;
    const site = await website(install, ({ url, headers }, response) => {
      const body = text(headers.authorization);
      const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(headers.range) ?? [];
      if (first === undefined || url === "/whole") return response.end(body);
      const start = first ? Number(first) : Math.max(body.length - last, 0);
      const end = Math.min(
        first && last ? Number(last) + 1 : Infinity,
        url === "/capped" ? 830 : body.length,
      );
      response
        .writeHead(206, { "content-range": `bytes ${start}-${end - 1}/${body.length}` })
        .end(body.slice(start, end));
    });
    const host = `api.test:${site.port}`;
    await setSecret(install);
    const flags = ["-c", "c", ...environment(install, network(host), inject(host))];
    const whole = text(MASKED);
    const size = whole.length;
    const part = (start, end) => `${whole.slice(start, end)} 206 bytes ${start}-${end - 1}/${size}`;
    const read = (range, path = "") =>
      install.output(
        `curl -sS -r ${range} -w ' %{http_code} %header{content-range}' ${host}/${path}`,
        ...flags,
      );
    for (const [range, want] of [
      ["0-0", part(0, 1)],
      ["805-812", part(805, 813)],
      ["830-833", part(830, 834)],
      ["820-", part(820, size)],
      ["0-9999", part(0, size)],
      ["-810", part(size - 810, size)],
      [`${size}-`, ` 416 bytes */${size}`],
      ["0-1,810-815", `${whole} 200 `],
    ])
      assert.equal(await read(range), want, range);
    assert.match(await install.output(`curl -fsSI -r 810-815 ${host}`, ...flags), /^HTTP\/1.1 206/);
    assert.equal(await read("810-815", "whole"), `${whole} 200 `);
    assert.match(await read("0-", "capped"), /^\d+ 206 /);
    assert.match(await read("810-", "capped"), /another range.* 502 $/s);
    assert.equal(
      await install.output(
        `curl -fsS -r 0-819 -o f ${host}; curl -fsS -C - -o f ${host}; cat f`,
        ...flags,
      ),
      whole,
    );
  });

  test("no framing, upgrade or other protocol carries a request past a rule", async (install) => {
    let received = "";
    // It answers every head, whatever came before.
    const server = net.createServer((socket) =>
      socket.on("data", (chunk) => {
        received += chunk;
        if (chunk.includes("\r\n\r\n"))
          socket.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
      }),
    );
    const port = await listening(install, server);
    const host = `api.test:${port}`;
    const flags = [
      "-c",
      "c",
      ...environment(install, network(), rule(host, ["GET", "POST"], ["/open"])),
    ];
    const head = (method, more) =>
      String.raw`${method} /open HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;
    const hidden = String.raw`DELETE /shut HTTP/1.1\r\nHost: ${host}\r\n\r\n`;
    for (const bytes of [
      head("GET", ""),
      head("GET", String.raw`Connection: upgrade\r\nUpgrade: websocket\r\n`),
      head("GET", String.raw`Connection: upgrade\r\nUpgrade: h2c\r\n`),
      head("POST", String.raw`Content-Length: 99\r\nTransfer-Encoding: chunked\r\n`) +
        String.raw`0\r\n\r\n`,
      head("POST", String.raw`Content-Length: 0\r\nContent-Length: 99\r\n`),
      head("POST", String.raw`Transfer-Encoding : chunked\r\n`),
      head("POST", String.raw`A: b\n\n`),
      String.raw`\r\n`,
      String.raw`\x00\x01`,
    ]) {
      await install.output(
        `trap '' PIPE; exec 3<>/dev/tcp/api.test/${port}; printf '${bytes}${hidden}' >&3; cat <&3; true`,
        ...flags,
      );
      assert.ok(!received.includes("/shut"), bytes);
    }
    assert.equal(await install.output(`${STATUS} ${host}/open`, ...flags), "200");
  });

  test("another site at an allowed address is denied, and TLS is not ended for that", async (install) => {
    const tls = await trustedCertificate(install, "app.test", "other.test");
    const [secure, plain] = [await website(install, undefined, tls), await website(install)];
    const flags = [
      "-c",
      "c",
      ...environment(install, network(`app.test:${secure.port}`, `app.test:${plain.port}`)),
    ];
    assert.match(
      await install.output(`curl -skv https://app.test:${secure.port} 2>&1`, ...flags),
      /issuer: CN=test\n/,
    );
    assert.deepEqual(urls(secure), ["/"]);

    const byHost = await install.result(
      `${STATUS} app.test:${plain.port}/a --next -H 'Host: other.test' app.test:${plain.port}/b`,
      ...flags,
    );
    assert.deepEqual([denied(byHost), urls(plain)], [[`other.test:${plain.port}`], ["/a"]]);

    const long = String.raw`${"A".repeat(40)} / HTTP/1.1\r\nHost: other.test\r\n\r\n`;
    const byLongMethod = await install.result(
      `exec 3<>/dev/tcp/app.test/${plain.port}; printf '${long}' >&3; cat <&3`,
      ...flags,
    );
    assert.match(byLongMethod.stdout, /^HTTP\/1.1 40[03] .*\r\n\r\n.+/s);

    // The hello is sent in records of one byte each.
    const hello = (name) => `python3 -c '
import socket, ssl
context = ssl._create_unverified_context(); out = ssl.MemoryBIO()
try: context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=${name}).do_handshake()
except ssl.SSLWantReadError: whole = out.read()
link = socket.create_connection(("app.test", ${secure.port}))
try:
    for byte in whole[5:]: link.sendall(whole[:3] + bytes([0, 1, byte]))
    print(len(link.recv(1)))
except OSError: print(0)'`;
    for (const [name, answered, denials] of [
      ['"app.test"', "1\n", []],
      ['"other.test"', "0\n", [`other.test:${secure.port}`]],
      ["None", "0\n", [`127.0.0.1:${secure.port}`]],
    ]) {
      const result = await install.result(hello(name), ...flags);
      assert.deepEqual([result.stdout, denied(result)], [answered, denials], name);
    }
  });

  test("an allowed name has an address that programs take for public", async (install) => {
    const script = `python3 -c 'import ipaddress, sys; print(ipaddress.ip_address(sys.argv[1]).is_global)' $(getent ahostsv4 app.test)`;
    assert.equal(
      await install.output(script, ...environment(install, network("app.test"))),
      "True\n",
    );
  });

  test("what was reached is counted, and gives a list that suffices", async (install) => {
    const site = await website(install, (_, response) => response.end("x".repeat(50_000)));
    const [app, other] = [`app.test:${site.port}`, `other.test:${site.port}`];
    const script = `for i in 1 2 3; do curl -fso /dev/null ${app} || exit; done`;
    await install.output(script, "-c", "c", ...environment(install, network(app, other)));
    const check = async () => {
      const [first, ...rest] = await install.json("connections", "c");
      assert.deepEqual([first.target, first.connections, first.failed, rest], [app, 3, 0, []]);
      assert.ok(first.received_bytes > 150_000 && first.received_bytes < 151_000);
      assert.ok(first.sent_bytes > 0 && first.sent_bytes < 1000);
    };
    await check();
    await install.run(["stop"]);
    await check();
    const { stdout } = await install.run(["connections", "c", "--suggest"]);
    assert.equal(stdout, `[network]\nallow = ["${app}"]\n`);
  });
});
