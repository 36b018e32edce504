import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { buffer } from "node:stream/consumers";

import { denied, environment, listening, mount, network, website } from "./support/boundary.mjs";
import { postgresPrograms } from "./support/host.mjs";
import { onHost } from "./support/images.mjs";
import { asOrdinaryUser, assertRefused, SELF, testAs, until, watch } from "./support/install.mjs";
import { closedPort } from "./support/server.mjs";

const probe = (name) => fs.readFileSync(new URL(`../probes/${name}`, import.meta.url));

/** Serves a git repository, and an npm registry with one package. */
async function forge(install) {
  await onHost(
    install,
    `mkdir -p site/package; cd site; echo served >index.html
     echo '{"name":"tiny","version":"1.0.0"}' >package/package.json
     echo 'console.log("tiny")' >package/index.js; tar czf tiny.tgz package
     git init -q work; cd work; echo 'int main(void) { return 0; }' >main.c; echo '{}' >package.json
     printf 'test: main\n\t./main\n\tnode -e "require(\\\\"tiny\\\\")"\n' >Makefile
     git add .; git -c user.name=Test -c user.email=test@example.test commit -qm first
     git clone -q --bare . ../project.git; git -C ../project.git update-server-info`,
  );
  const site = await website(install, ({ url, headers }, response) => {
    const version = {
      name: "tiny",
      version: "1.0.0",
      dist: { tarball: `http://${headers.host}/tiny.tgz` },
    };
    if (url === "/tiny")
      return response.end(
        JSON.stringify({
          name: "tiny",
          "dist-tags": { latest: "1.0.0" },
          versions: { "1.0.0": version },
        }),
      );
    const path = install.path(`site${url === "/" ? "/index.html" : url.split("?")[0]}`);
    fs.readFile(path, (error, bytes) => response.writeHead(error ? 404 : 200).end(bytes));
  });
  return site.port;
}

async function postgres(install) {
  // It refuses to run as root.
  const folder = install.path("postgres");
  fs.mkdirSync(folder);
  fs.chmodSync(install.folder, 0o755);
  const programs = postgresPrograms();
  const user =
    SELF.uid === 0 ? ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] : [];
  if (SELF.uid === 0) fs.chownSync(folder, 65534, 65534);
  const made = await watch(
    install.spawn([...user, `${programs}/initdb`, "-N", "-U", "test", "-A", "trust", folder]),
  ).ended;
  assert.equal(made.status, 0, made.stderr);
  const port = await closedPort();
  const server = install.spawn([
    ...user,
    `${programs}/postgres`,
    "-D",
    folder,
    "-p",
    port,
    "-h",
    "127.0.0.1",
    "-k",
    "",
  ]);
  let log = "";
  server.stderr.on("data", (chunk) => (log += chunk));
  install.cleanUps.push(() => server.kill("SIGINT") && once(server, "close"));
  await until("PostgreSQL is ready", () => log.includes("ready to accept"));
  return { port, psql: `${programs}/psql` };
}

asOrdinaryUser("the network", (test) => {
  test("every program reaches an allowed name with no setting, and is denied another", async (install) => {
    const [port, database] = await Promise.all([forge(install), postgres(install)]);
    install.write("fetch.c", probe("fetch.c"));
    await onHost(install, "gcc -static -o fetch fetch.c 2>/dev/null");
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        mount("fetch", "/fetch"),
        network(`app.test:${port}`, `app.test:${database.port}`),
      ),
    ];
    assert.equal(await install.output("env | grep -ci proxy; true", ...flags), "0\n");
    for (const [script, printed] of [
      [`curl -sS http://HOST:${port}/`, /^served/],
      [`git clone -q http://HOST:${port}/project.git && ls project`, /main\.c/],
      [
        `cd $(mktemp -d); npm install --no-audit --no-update-notifier --fetch-retries 0 --registry http://HOST:${port} tiny && node node_modules/tiny`,
        /tiny\n$/,
      ],
      [
        `node -e 'fetch("http://HOST:${port}/").then((r) => r.text()).then(console.log)'`,
        /^served/,
      ],
      [
        `python3 -c 'import urllib.request as u; print(u.urlopen("http://HOST:${port}/").read())'`,
        /served/,
      ],
      [`/fetch HOST ${port}`, /served/],
      [`${database.psql} -h HOST -p ${database.port} -U test -Atc 'select 6 * 7' postgres`, /^42/],
    ]) {
      const refused = await install.result(script.replace("HOST", "other.test"), ...flags);
      assert.notEqual(refused.exit_code, 0, script);
      assert.deepEqual(refused.denials, [
        { kind: "network", target: "other.test", resolved: false, quiet: false },
      ]);
      const allowed = await install.result(script.replace("HOST", "APP.test."), ...flags);
      assert.deepEqual([allowed.exit_code, allowed.denials], [0, []], allowed.stderr);
      assert.match(allowed.stdout, printed);
    }
  });

  test("an ordinary job in a writable mount meets no denial", async (install) => {
    const port = await forge(install);
    await onHost(install, "git init -q outer");
    const flags = [
      ...environment(install, network(`app.test:${port}`)),
      "--mount",
      "outer:/workspace:rw",
    ];
    const job = `set -e; git clone -q http://app.test:${port}/project.git; cd project
      npm install --no-audit --registry http://app.test:${port} tiny; make test
      git add -A; git commit -qm built; cd ..; echo project >.gitignore; git add -A; git commit -qm outer
      git switch -qc topic; git stash -q; git gc -q`;
    const result = await install.result(job, ...flags, "--fail-on-denial");
    assert.deepEqual([result.exit_code, result.denials], [0, []], result.stderr);
    assert.equal(
      await onHost(
        install,
        "git -C outer log --format=%s; git -C outer/project log -1 --format=%s",
      ),
      "outer\nbuilt\n",
    );
  });

  test("a rule holds for its port alone, and the sandbox keeps its own", async (install) => {
    const [{ port }, shut] = [await website(install), await website(install)];
    const flags = environment(install, network(`app.test:${port}`, `localhost:${shut.port}`));
    const script = `python3 -m http.server ${port} >/dev/null 2>&1 &
      curl -s app.test:${shut.port}; curl -s app.test:${port}; curl -s 127.0.0.1:${shut.port}
      curl -s --retry 100 --retry-delay 1 --retry-connrefused 127.0.0.1:${port} | grep -c '<title>'
      echo x >/dev/udp/app.test/${port}; python3 -c 'import socket as s; s.socket(type=s.SOCK_DGRAM).sendto(b"", ("app.test", 9))'`;
    const result = await install.result(script, ...flags);
    assert.deepEqual(
      [result.stdout, denied(result)],
      ["served\nserved\n1\n", [`app.test:${shut.port}`, "app.test:9"]],
    );
    assert.equal(shut.requests.length, 1);
  });

  test("a stream arrives exactly, and so do its end and its failure", async (install) => {
    const bytes = randomBytes(20 << 20);
    const sum = createHash("sha256").update(bytes).digest("hex");
    const ports = await Promise.all(
      [
        (socket) => socket.pipe(socket),
        (socket) => socket.write("part", () => socket.once("data", () => socket.resetAndDestroy())),
      ].map((serve) => listening(install, net.createServer({ allowHalfOpen: true }, serve))),
    );
    ports.push(await closedPort());
    const flags = environment(install, network(...ports.map((port) => `app.test:${port}`)));
    const script = `
import hashlib, socket, sys, threading
def dial(port): return socket.create_connection(("app.test", port))
echo = dial(${ports[0]})
threading.Thread(target=lambda: (echo.sendall(sys.stdin.buffer.read()), echo.shutdown(socket.SHUT_WR))).start()
print(hashlib.sha256(echo.makefile("rb").read()).hexdigest())
cut = dial(${ports[1]})
print(cut.recv(9)); cut.send(b"x")
for attempt in (lambda: cut.recv(9), lambda: dial(${ports[2]})):
    try: attempt()
    except OSError as error: print(type(error).__name__)`;
    const result = await install.run(
      ["exec", "--fail-on-denial", ...flags, "--", "python3", "-c", script],
      { input: bytes },
    );
    assert.deepEqual(
      [result.status, result.stdout],
      [0, `${sum}\nb'part'\nConnectionResetError\nConnectionRefusedError\n`],
    );
    assert.match(
      result.stderr,
      /^carrel: the connection to app\.test:\d+ was allowed, and failed: .*refused/,
    );
  });

  test("what a command sent still arrives after its sandbox has gone", async (install) => {
    let accepted;
    const port = await listening(
      install,
      net.createServer({ pauseOnConnect: true }, (socket) => (accepted = socket)),
    );
    await install.output(
      `head -c 1000000 /dev/zero >/dev/tcp/app.test/${port}`,
      ...environment(install, network(`app.test:${port}`)),
    );
    await until("it has gone", async () => (await install.json("status")).sandboxes === 0);
    assert.equal((await buffer(accepted)).length, 1_000_000);
  });

  test("rules change at once, for open connections too", async (install) => {
    const port = await listening(
      install,
      net.createServer((socket) => socket.write("hello\n")),
    );
    const apply = (...allow) =>
      install.json("env", "apply", install.write("e.toml", network(...allow)), "--name", "e");
    await apply();
    const script = `echo waiting; until exec 3<>/dev/tcp/app.test/${port}; do sleep 0.05; done 2>/dev/null; cat <&3; echo cut $?`;
    const running = install.start(["exec", "-e", "e", "--", "bash", "-c", script]);
    await running.printed("waiting");
    await apply(`app.test:${port}`);
    await running.printed("hello");
    await apply("other.test");
    const result = await running.ended;
    assert.equal(result.stdout, "waiting\nhello\ncut 1\n");
    assert.match(result.stderr, new RegExp(`^carrel: blocked: network app.test:${port}: `, "m"));
  });

  test("--allow stays with its conversation, and is checked first", async (install) => {
    const { port } = await website(install);
    const flags = environment(install, network());
    await install.output("true", "-c", "c", ...flags, "--allow", `App.Test.:${port}`);
    await install.run(["stop"]);
    assert.equal(await install.output(`curl -s app.test:${port}`, "-c", "c"), "served\n");
    assert.deepEqual(
      denied(await install.result(`curl -s app.test:${port}`, "-c", "d", ...flags)),
      ["app.test"],
    );
    const url = await install.bash("true", "-c", "e", "--allow", "https://user:word@app.test/path");
    assertRefused(url, 125, "invalid_request", /write "app\.test"/);
    assert.deepEqual(
      (await install.json("ls")).map(({ id }) => id),
      ["c", "d"],
    );
  });

  test("floods are capped and counted, and malformed queries harm nothing", async (install) => {
    const port = await listening(install, net.createServer());
    const flags = [
      "-c",
      "c",
      ...environment(install, network(`app.test:${port}`), '[boundary]\nquiet = ["*.noise.test"]'),
    ];
    const script = `
import random, socket
random.seed(1)
for size in range(300): socket.socket(type=socket.SOCK_DGRAM).sendto(random.randbytes(size), ("127.0.0.53", 53))
for name in [f"{i}.noise.test" for i in range(500)] + ["other.test"]:
    try: socket.gethostbyname(name)
    except OSError: pass
held = []
try:
    while len(held) < 600: held.append(socket.create_connection(("app.test", ${port})))
except OSError: print(len(held))`;
    const result = await install.result(`python3 -c '${script}'`, ...flags);
    assert.deepEqual(
      [result.stdout, result.denials.length, denied(result).at(-1), result.unlisted_denials],
      ["512\n", 65, "other.test", 436],
    );
    const events = await install.json("events", "c");
    assert.equal(events.filter(({ type }) => type === "denial").length, 65);
    assert.equal(events.find(({ type }) => type === "unlisted").denials, 436);
  });
});

testAs(
  SELF.uid === 0 && SELF,
  "the operator's proxy is used, and a private address is denied",
  async (install) => {
    install.write("proxy.py", probe("proxy.py"));
    install.write("hosts", "127.0.0.1 localhost inner.test\n");
    install.write("env.toml", 'network.allow = ["*.test:22"]');
    // In namespaces of its own, where no look-up and no connection can leave.
    install.write(
      "inside.sh",
      `busybox ip link set lo up; mount --bind hosts /etc/hosts
     exec 3< <(exec python3 proxy.py); trap "kill $!; carrel stop" EXIT; read -r <&3
     export https_proxy=http://name:pass%40word@127.0.0.1:3128 no_proxy=direct.test
     for host in far refused direct inner; do carrel exec -e env.toml -- bash -c "cat </dev/tcp/$host.test/22"; done`,
    );
    const { stdout, stderr } = await install.host("unshare --net --mount bash inside.sh");
    const login = Buffer.from("name:pass@word").toString("base64");
    assert.equal(
      stdout,
      `CONNECT far.test:22 HTTP/1.1\r\nHost: far.test:22\r\nProxy-Authorization: Basic ${login}\r\n\r\n`,
      stderr,
    );
    assert.match(stderr, /refused\.test:22 was allowed, and failed: .* answered CONNECT with 403/);
    assert.match(stderr, /direct\.test:22 was allowed, and failed: cannot look up/);
    assert.match(
      stderr,
      /^carrel: blocked: network inner\.test:22: .*hosts = { "inner\.test" = "127\.0\.0\.1" }/m,
    );
  },
);

testAs(
  SELF.uid === 0 && SELF,
  "SRV, TXT and MX records come from the daemon's resolver, for allowed names only",
  async (install) => {
    install.write("resolv.conf", "nameserver 127.0.0.1\n");
    install.write(
      "resolver.js",
      String.raw`const records = { 33: "\0\x01\0\x02\x69\x89\x02n1\x04test\0", 16: "\x03a=b", 15: "\0\x0a\x04mail\x04test\0" };
const socket = require("dgram").createSocket("udp4").on("message", (query, { port }) => {
  const end = query.indexOf(0, 12) + 5;
  const [question, type] = [query.latin1Slice(12, end), query.readUInt16BE(end - 4)];
  require("fs").appendFileSync("asked", question.replace(/\W+/g, " ") + "\n");
  const record = "\xc0\x0c" + question.slice(-4) + "\0\0\0\x3c\0" + String.fromCharCode(records[type].length) + records[type];
  socket.send(Buffer.from(query.latin1Slice(0, 2) + "\x81\x80\0\x01\0\x01\0\0\0\0" + question + record, "latin1"), port, "127.0.0.1");
});
socket.bind(53, "127.0.0.1", () => console.log("ready"));`,
    );
    install.write(
      "ask.js",
      `const dns = require("dns/promises");
Promise.all([dns.resolveSrv("_mongodb._tcp.db.test"), dns.resolveTxt("db.test"), dns.resolveMx("db.test"),
  dns.resolveTxt("other.test").catch(({ code }) => code)]).then((all) => console.log(JSON.stringify(all)));`,
    );
    install.write(
      "inside.sh",
      `busybox ip link set lo up; mount --bind resolv.conf /etc/resolv.conf
     exec 3< <(exec node resolver.js); trap "kill $!; carrel stop" EXIT; read -r <&3
     carrel exec --allow db.test -- node -e "$(cat ask.js)"`,
    );
    const { stdout, stderr } = await install.host("unshare --net --mount bash inside.sh");
    const [[service], texts, [mail], other] = JSON.parse(stdout || assert.fail(stderr));
    assert.deepEqual(
      [service.name, service.port, texts, mail.exchange, other],
      ["n1.test", 27017, [["a=b"]], "mail.test", "ENOTFOUND"],
    );
    assert.match(stderr, /blocked: network other\.test/);
    assert.doesNotMatch(fs.readFileSync(install.path("asked"), "utf8"), /other/);
  },
);
