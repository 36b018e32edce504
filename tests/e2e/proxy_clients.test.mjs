// Real clients, with no setting of their own, against hosts that want the injected header.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import http2 from "node:http2";
import { promisify } from "node:util";
import zlib from "node:zlib";

import grpc from "@grpc/grpc-js";

import { environment, listening, mount, network, trustedCertificate } from "./support/boundary.mjs";
import { gitOverHttps } from "./support/git_server.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser } from "./support/install.mjs";
import { inject, MASKED, SECRET, setSecret } from "./support/secrets.mjs";
import { kit } from "./support/upstream.mjs";

const WANTED = `Bearer ${SECRET}`;

/** Serves HTTP/2 and HTTP/1.1 to those who send the header. Returns the URL and the flags. */
async function guardedHost(install, answer, ...more) {
  const tls = await trustedCertificate(install, "api.test");
  const versions = [];
  const server = http2.createSecureServer(
    { ...tls, allowHTTP1: true, maxSessionMemory: 100 },
    (request, response) => {
      versions.push(request.httpVersion);
      request.on("error", () => {});
      if (request.headers.authorization === WANTED) answer(request, response);
      else response.writeHead(401).end();
    },
  );
  const port = await listening(install, server);
  await setSecret(install);
  const flags = environment(install, network(`api.test:${port}`), inject("api.test"), ...more);
  return { url: `https://api.test:${port}`, flags: ["-c", "c", ...flags], versions };
}

const echo = (_, response) => response.end(`${WANTED}\n`);

const GO = `package main
import ("io"; "net/http"; "os")
func main() {
  response, err := http.Get(os.Args[1])
  if err != nil { panic(err) }
  io.Copy(os.Stdout, response.Body)
}`;

const JAVA = `import java.net.http.*;
class Get {
  public static void main(String[] given) throws Exception {
    var request = HttpRequest.newBuilder(java.net.URI.create(given[0])).build();
    System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }
}`;

const CLIENTS = {
  curl: [(url) => `curl -fsS ${url}`, "2.0"],
  "curl with HTTP/1.1": [(url) => `curl -fsS --http1.1 ${url}`, "1.1"],
  wget: [(url) => `wget -qO- ${url}`, "1.1"],
  "Node's fetch": [
    (url) => `node -e 'fetch("${url}").then((r) => r.text()).then((t) => process.stdout.write(t))'`,
    "1.1",
  ],
  "Node's http2": [
    (url) =>
      `node -e 'const c = http2.connect("${url}"); c.request().on("end", () => c.close()).pipe(process.stdout)'`,
    "2.0",
  ],
  Python: [
    (url) =>
      `python3 -c 'import urllib.request as u; print(u.urlopen("${url}").read().decode(), end="")'`,
    "1.1",
  ],
  Go: [(url) => `echo '${GO}' >get.go; go run get.go ${url}`, "2.0"],
  Java: [(url) => `echo '${JAVA}' >Get.java; java Get.java ${url}`, "2.0"],
};

asOrdinaryUser("clients of the proxy", (test) => {
  test("each reaches a host that wants the header", async (install) => {
    const { url, flags, versions } = await guardedHost(install, echo);
    for (const [name, [script, version]] of Object.entries(CLIENTS)) {
      assert.equal(await install.output(script(url), ...flags), `${MASKED}\n`, name);
      assert.deepEqual(versions.splice(0), [version], name);
    }
  });

  test("npm and pip install from it", async (install) => {
    await onHost(
      install,
      `mkdir package tiny-1.dist-info; echo '{"name":"tiny","version":"1.0.0"}' >package/package.json
       echo 'console.log("from npm")' >package/index.js; tar czf tiny.tgz package
       echo 'print("from pip")' >tiny.py; cd tiny-1.dist-info; touch RECORD
       printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' >METADATA
       printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >WHEEL
       cd ..; python3 -m zipfile -c tiny-1-py3-none-any.whl tiny.py tiny-1.dist-info`,
    );
    const { url, flags } = await guardedHost(install, (request, response) =>
      response.end(fs.readFileSync(install.path(request.url))),
    );
    const script = `npm install --no-audit --no-update-notifier ${url}/tiny.tgz >&2; node node_modules/tiny
      pip install --no-index --target lib ${url}/tiny-1-py3-none-any.whl >&2; python3 lib/tiny.py`;
    assert.equal(await install.output(script, ...flags), "from npm\nfrom pip\n");
  });

  test("git clones from it", async (install) => {
    const port = await gitOverHttps(install, await trustedCertificate(install, "api.test"), WANTED);
    await onHost(
      install,
      "git init -q app; git -C app -c user.name=Test -c user.email=test@example.test commit -qm first --allow-empty",
    );
    await setSecret(install);
    const flags = environment(install, network(`api.test:${port}`), inject("api.test"));
    const script = `git clone -q https://api.test:${port}/app; git -C app log --format=%s`;
    assert.equal(await install.output(script, ...flags), "first\n");
  });

  test("gRPC has its streams, its status and its trailers", async (install) => {
    const service = `{ talk: { path: "/test.Echo/Talk", requestStream: true, responseStream: true,
      requestSerialize: Buffer.from, responseSerialize: Buffer.from,
      requestDeserialize: String, responseDeserialize: String } }`;
    const { cert, key } = await trustedCertificate(install, "api.test");
    const server = new grpc.Server();
    install.cleanUps.push(() => server.forceShutdown());
    server.addService(new Function(`return ${service}`)(), {
      talk(call) {
        const [given] = call.metadata.get("authorization");
        const metadata = new grpc.Metadata();
        metadata.set("seen", given);
        call.on("data", (text) => call.write(`${text.length} ${given === WANTED} ${given}`));
        call.on("end", () =>
          call.emit("error", { code: grpc.status.ABORTED, details: "enough", metadata }),
        );
      },
    });
    const keys = grpc.ServerCredentials.createSsl(null, [{ cert_chain: cert, private_key: key }]);
    const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", keys);
    await setSecret(install);
    const client = `const grpc = require("/opt/kit/node_modules/@grpc/grpc-js");
      const Client = grpc.makeGenericClientConstructor(${service});
      const client = new Client("api.test:${port}", grpc.credentials.createSsl());
      const call = client.talk();
      const next = ["x".repeat(3e6)];
      call.on("data", (text) => (console.log(text), next.length ? call.write(next.pop()) : call.end()));
      call.on("error", (e) => (console.log(e.code, e.details, ...e.metadata.get("seen")), client.close()));
      call.write("hi");`;
    const flags = environment(
      install,
      network(`api.test:${port}`),
      inject("api.test"),
      mount(kit(), "/opt/kit"),
    );
    assert.equal(
      await install.output(`node -e '${client}'`, ...flags),
      `2 true ${MASKED}\n3000000 true ${MASKED}\n10 enough ${MASKED}\n`,
    );
  });

  test("an echo is masked in every encoding, or withheld", async (install) => {
    const packers = {
      gzip: zlib.gzipSync,
      deflate: zlib.deflateSync,
      br: zlib.brotliCompressSync,
      zstd: (input) => execFileSync("zstd", { input }),
      "gzip, gzip": (input) => zlib.gzipSync(zlib.gzipSync(input)),
      unknown: (input) => input,
    };
    const spellings = {
      base64: Buffer.from(WANTED).toString("base64"),
      hex: Buffer.from(WANTED).toString("hex"),
      percent: Buffer.from(WANTED).toString("hex").replace(/../g, "%$&"),
    };
    const { url, flags } = await guardedHost(install, (request, response) => {
      const name = decodeURIComponent(request.url.slice(1));
      if (name in spellings) return response.end(spellings[name]);
      if (name in packers)
        return response.writeHead(200, { "content-encoding": name }).end(packers[name](WANTED));
      response.setHeader("x-seen", WANTED);
      response.write(WANTED.slice(0, 20), () => response.end(WANTED.slice(20)));
    });
    for (const version of ["--http1.1", "--http2"]) {
      const get = (name, options = "--compressed") =>
        install.bash(
          `curl -fsS ${version} ${options} ${url}/${encodeURIComponent(name)}`,
          ...flags,
        );
      for (const name of ["gzip", "deflate", "br", "zstd", "in pieces"])
        assert.equal((await get(name)).stdout, MASKED, name);
      assert.ok((await get("in pieces", "-i")).stdout.includes(`x-seen: ${MASKED}\r\n`));
      for (const [name, text] of Object.entries(spellings)) {
        const { stdout } = await get(name);
        assert.equal(stdout.length, text.length, name);
        assert.ok(!stdout.includes(text.slice(-24, -8)), name);
      }
      for (const name of ["gzip, gzip", "unknown"]) {
        const result = await get(name);
        assert.equal(result.stdout, "");
        assert.match(result.stderr, /could not be checked for the secret/);
      }
      const unasked = await get("gzip", "");
      assert.equal(unasked.stdout, "");
      assert.match(unasked.stderr, /gave the secret back/);
    }
  });

  test("a right guess at the secret's start passes just as a wrong one does", async (install) => {
    const { url, flags } = await guardedHost(install, (request, response) => {
      response.write(`guess ${request.url.slice(1)}`);
      response.end();
    });
    const pieces = async (guess) => {
      const chunked = await install.output(`curl -fsS --http1.1 --raw ${url}/${guess}`, ...flags);
      return chunked.split("\r\n").map((each) => each.length);
    };
    assert.deepEqual(await pieces(SECRET.slice(0, 9)), await pieces(`${SECRET.slice(0, 8)}z`));
  });

  test("unread streams stop no other, and many connections all work", async (install) => {
    const waiting = [];
    const { url, flags } = await guardedHost(install, (request, response) => {
      if (request.url === "/large") return response.end(Buffer.alloc(4 << 20));
      if (waiting.push(response) === 64) for (const each of waiting) each.end("x");
    });
    const lastFirst = `const c = http2.connect("${url}", { maxSessionMemory: 100 });
      const streams = Array.from({ length: 8 }, () => c.request({ ":path": "/large" }));
      (async () => {
        let size = 0;
        for (const stream of streams.reverse()) for await (const piece of stream) size += piece.length;
        console.log(size >> 20), c.close();
      })()`;
    assert.equal(await install.output(`node -e '${lastFirst}'`, ...flags), "32\n");
    const many = `curl -fsS -Z --parallel-immediate --parallel-max 64 '${url}/[1-64]'`;
    assert.equal(await install.output(many, ...flags), "x".repeat(64));
  });

  test("a compression bomb and a flood of HTTP/2 end only their connection", async (install) => {
    const bomb = Buffer.concat(Array(1024).fill(zlib.gzipSync(Buffer.alloc(1 << 20))));
    const { url, flags } = await guardedHost(install, (request, response) =>
      request.url === "/bomb"
        ? response.writeHead(200, { "content-encoding": "gzip" }).end(bomb)
        : echo(request, response),
    );
    const unpacked = await install.bash(
      `curl -s --compressed ${url}/bomb | wc -c; exit \${PIPESTATUS[0]}`,
      ...flags,
    );
    assert.notEqual(unpacked.status, 0);
    assert.ok(Number(unpacked.stdout) < 64 << 20, unpacked.stdout);

    // Each stream is reset as soon as it is opened.
    const flood = String.raw`
import socket, ssl, struct
context = ssl.create_default_context(); context.set_alpn_protocols(["h2"])
link = context.wrap_socket(socket.create_connection(("api.test", ${new URL(url).port})), server_hostname="api.test")
frame = lambda kind, flags, stream, body: len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + body
try:
    link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b""))
    for stream in range(1, 2000000, 2):
        link.sendall(frame(1, 5, stream, b"\x82\x87\x84\x01\x08api.test") + frame(3, 0, stream, b"\0\0\0\x08"))
except OSError:
    print("ended")`;
    assert.equal(
      await install.output(`python3 -c '${flood}'; curl -fsS ${url}`, ...flags),
      `ended\n${MASKED}\n`,
    );
  });
});
