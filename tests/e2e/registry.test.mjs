import assert from "node:assert/strict";

import {
  altered,
  ARCHITECTURE,
  asOneUser,
  BASE,
  draftsAreGone,
  file,
  holdings,
  Layout,
  layoutOf,
  on,
  onHost,
  sh,
  storedLayers,
  tar,
  versionOf,
} from "./support/images.mjs";
import { assertRefused, until } from "./support/install.mjs";
import {
  basicAuthentication,
  dockerConfig,
  listen,
  loggedIn,
  LOGIN,
  PASSWORD,
  push,
  selfSigned,
  startProxy,
  startRegistry,
  tokenAuthentication,
  USER,
} from "./support/registry.mjs";
import { assertError, serve } from "./support/server.mjs";

const layersOf = (version) => [BASE, tar(file("version", version))];
const APP = layoutOf(layersOf("one"), { Env: ["GREETING=hello"] });
const AS_USER = `--dest-creds=${LOGIN}`;
const isBaseLayer = ({ body }) => body.length > 100_000;

function pull(install, reference, env) {
  // A pooled sandbox has a folder among the drafts.
  install.env.CARREL_POOL = "0";
  return install.run(["image", "pull", reference], { env });
}

async function pullAndRun(install, reference, env) {
  const pulled = await pull(install, reference, env);
  assert.deepEqual([pulled.status, pulled.stdout], [0, `${APP.digest}\n`], pulled.stderr);
  const said = await sh(install, "echo $GREETING; cat /version", ...on(install, reference));
  assert.equal(said, "hello\none");
  return pulled;
}

async function assertNotPulled(install, reference, env, pattern, code = "image_unavailable") {
  install.env.CARREL_POOL = "0";
  await install.json("image", "ls");
  await draftsAreGone(install);
  const before = await holdings(install);
  assertRefused(await pull(install, reference, env), 1, code, pattern);
  assert.deepEqual(await holdings(install), before);
}

/** Pushes APP, and returns its reference at a proxy with `meddle`. */
async function behindProxy(install, meddle) {
  const registry = await startRegistry(install);
  await push(install, APP, `${registry}/app`);
  return `${await startProxy(install, registry, meddle)}/app`;
}

asOneUser("pulling an image", (test) => {
  test("what skopeo pushed is pulled and run, by tag or by digest", async (install) => {
    const registry = await startRegistry(install);
    const reference = await push(install, APP, `${registry}/team/app:1.0`);
    await assertNotPulled(
      install,
      `${registry}/team/app:2.0`,
      {},
      /404.*\n.*check the name and the tag/,
    );
    await assertNotPulled(install, `${registry}/team/app@sha256:${"0".repeat(64)}`, {}, /404/);
    await pullAndRun(install, `${registry}/team/app@${APP.digest}`);
    await pullAndRun(install, reference);

    await push(install, layoutOf(layersOf("two")), reference);
    const { stderr } = await pull(install, reference);
    assert.match(stderr, /layer 1 of 2 is here already/);
    assert.equal(await versionOf(install, reference), "two");
    assert.equal(await versionOf(install, `${registry}/team/app@${APP.digest}`), "one");
  });

  test("zstd layers, Docker's manifests and multi-platform indexes work", async (install) => {
    const registry = await startRegistry(install);
    const many = (...architectures) => {
      const layout = new Layout();
      const images = architectures.map((architecture) =>
        layout.image(layersOf(architecture), { architecture }),
      );
      return layout.tag("latest", layout.index(...images));
    };
    await push(install, many("s390x", "riscv64"), `${registry}/app:foreign`);
    await assertNotPulled(
      install,
      `${registry}/app:foreign`,
      {},
      /for linux\/s390x, linux\/riscv64/,
    );

    await push(install, layoutOf(layersOf("zstd"), { zstd: true }), `${registry}/app:zstd`);
    await push(install, many("s390x", ARCHITECTURE, "riscv64"), `${registry}/app:${ARCHITECTURE}`);
    await push(
      install,
      layoutOf(layersOf("v2s2")),
      `${registry}/app:v2s2`,
      "--format=v2s2",
      "--preserve-digests=false",
    );
    for (const tag of ["zstd", ARCHITECTURE, "v2s2"]) {
      await install.json("image", "pull", `${registry}/app:${tag}`);
      assert.equal(await versionOf(install, `${registry}/app:${tag}`), tag);
    }
  });

  test("basic authentication uses Docker's credential file", async (install) => {
    const registry = await startRegistry(install, { auth: await basicAuthentication(install) });
    const reference = await push(install, APP, `${registry}/app`, AS_USER);
    await assertNotPulled(install, reference, {}, /there is no login.*docker login 127/);
    await assertNotPulled(
      install,
      reference,
      loggedIn(install, "127.0.0.1:1"),
      /there is no login/,
    );
    await assertNotPulled(
      install,
      reference,
      loggedIn(install, registry, "ada:wrong"),
      /the login was refused/,
    );
    await pullAndRun(install, reference, loggedIn(install, registry));
  });

  test("a credential helper is asked for the login", async (install) => {
    const registry = await startRegistry(install, { auth: await basicAuthentication(install) });
    const reference = await push(install, APP, `${registry}/app`, AS_USER);
    const answer = JSON.stringify({ Username: USER, Secret: PASSWORD });
    const helper = `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry}" ] && echo '${answer}'\n`;
    install.write("docker-credential-test", helper, 0o755);
    const PATH = `${install.folder}:${install.env.PATH}`;
    await assertNotPulled(
      install,
      reference,
      dockerConfig(install, { credsStore: "absent" }),
      /docker-credential-absent/,
    );
    for (const settings of [{ credsStore: "test" }, { credHelpers: { [registry]: "test" } }]) {
      await pullAndRun(install, reference, { PATH, ...dockerConfig(install, settings) });
    }
  });

  test("token authentication works with a login, and without one where it may", async (install) => {
    const registry = await startRegistry(install, { auth: await tokenAuthentication(install) });
    const closed = await push(install, APP, `${registry}/private/app`, AS_USER);
    await assertNotPulled(install, closed, {}, /there is no login/);
    await assertNotPulled(
      install,
      closed,
      loggedIn(install, registry, "ada:wrong"),
      /the login was refused/,
    );
    await pullAndRun(install, closed, loggedIn(install, registry));
    await pullAndRun(install, await push(install, APP, `${registry}/public/app`, AS_USER));
  });

  test("a certificate must be trusted, as through SSL_CERT_FILE", async (install) => {
    const tls = await selfSigned(install);
    const reference = await push(install, APP, `${await startRegistry(install, { tls })}/app`);
    await assertNotPulled(install, reference, {}, /certificate.*\n.*SSL_CERT_FILE/);
    await pullAndRun(install, reference, { SSL_CERT_FILE: tls.certificate });
  });

  test("a server pulls with the caller's login, and does not keep it", async (install) => {
    const registry = await startRegistry(install, { auth: await basicAuthentication(install) });
    const reference = await push(install, APP, `${registry}/app`, AS_USER);
    const { admin } = await serve(install);
    await pullAndRun(install, reference, { ...admin.env, ...loggedIn(install, registry) });
    assertError(await admin.call("POST", "/v1/images", { reference }), 409, "image_unavailable");
    const login = { username: USER, password: PASSWORD };
    assert.equal(
      (await admin.ok("POST", "/v1/images", { reference, ...login })).digest,
      APP.digest,
    );
    assert.equal((await install.host(`grep -rlF -D skip ${PASSWORD} home`)).stdout, "");
  });

  test("progress is lines in a pipe, and a bar on a terminal", async (install) => {
    const reference = await push(install, APP, `${await startRegistry(install)}/app`);
    const screen = await onHost(install, `script -qec 'carrel image pull ${reference}' /dev/null`);
    assert.match(screen, /downloading layer 1 of 2 \[[= ]{20}\] \S+ of \S+/);
    await install.json("image", "rm", reference);
    const { stderr } = await pull(install, reference);
    assert.match(stderr, /^(carrel: [ -~]+\n)+$/);
    assert.deepEqual(
      stderr.match(/\w+ layer.*/g),
      [1, 2].flatMap((n) => [`downloading layer ${n} of 2`, `unpacking layer ${n} of 2`]),
    );
    assert.equal((await install.run(["image", "pull", "-q", reference])).stderr, "");
  });
});

asOneUser("pulling from a registry that misbehaves", (test) => {
  test("a 503 is tried again, but not for ever", async (install) => {
    let failures = Infinity;
    const reference = await behindProxy(
      install,
      ({ response }) => failures-- > 0 && response.writeHead(503).end(),
    );
    await assertNotPulled(install, reference, {}, /5 of 5.*\n.*it answered 503/);
    failures = 2;
    assert.match((await pullAndRun(install, reference)).stderr, /trying again \(3 of 5\).*503/);
  });

  for (const honoursRange of [true, false]) {
    test(`a cut download ${honoursRange ? "is resumed" : "starts again if it must"}`, async (install) => {
      const ranges = [];
      let whole;
      const reference = await behindProxy(install, (answer) => {
        const { request, response, headers, body } = answer;
        if (!isBaseLayer(answer)) return false;
        ranges.push(request.headers.range);
        if (whole) return !honoursRange && response.end(whole);
        whole = body;
        response
          .writeHead(200, headers)
          .write(body.subarray(0, 50_000), () => request.socket.end());
        return true;
      });
      await pullAndRun(install, reference);
      assert.deepEqual(ranges, [undefined, "bytes=50000-"]);
    });
  }

  test("altered bytes are refused, and nothing of the image is kept", async (install) => {
    let change;
    const reference = await behindProxy(install, ({ request, response, body }) => {
      const changed = change(body, request.url);
      return changed && response.end(changed);
    });
    const lastLayer = (how) => (body) => body[0] === 0x1f && body.length < 1000 && how(body);
    const cases = [
      [lastLayer((body) => altered(body, 5)), /layer 2 of 2 has the digest/],
      [lastLayer((body) => body.subarray(0, -1)), /layer 2 of 2 is cut short/],
      [lastLayer((body) => Buffer.concat([body, body])), /layer 2 of 2 is longer/],
      [
        (body) => body.includes("hello") && `${body}`.replace("hello", "jello"),
        /the configuration has the digest/,
      ],
      [(body, url) => url.includes("/manifests/") && `${body} `, /the manifest has the digest/],
    ];
    for (const [how, pattern] of cases) {
      change = how;
      await assertNotPulled(install, `${reference}@${APP.digest}`, {}, pattern, "invalid_request");
    }
  });

  test("a redirect to another port does not carry the login", async (install) => {
    const registry = await startRegistry(install, { auth: await basicAuthentication(install) });
    await push(install, APP, `${registry}/app`, AS_USER);
    const blobs = new Map();
    const logins = [];
    const storage = await listen(install, (request, response) => {
      logins.push(request.headers.authorization);
      response.end(blobs.get(request.url));
    });
    const proxy = await startProxy(install, registry, ({ request, response, status, body }) => {
      if (status !== 200 || !request.url.includes("/blobs/")) return false;
      blobs.set(request.url, body);
      return response.writeHead(307, { location: `http://${storage}${request.url}` }).end();
    });
    await pullAndRun(install, `${proxy}/app`, loggedIn(install, proxy));
    assert.deepEqual(logins, [undefined, undefined, undefined]);
  });

  test("a limit on pulls is not waited out, and its hint is a login or the time", async (install) => {
    let asked = 0;
    const host = await listen(install, (_, response) => {
      asked++;
      response.writeHead(429, { "retry-after": "7200" }).end();
    });
    const anonymous = new RegExp(`429\n.*\`docker login ${host}\`, or try again in 2h`);
    await assertNotPulled(install, `${host}/app`, {}, anonymous);
    await assertNotPulled(install, `${host}/app`, loggedIn(install, host), /up: try again in 2h/);
    assert.equal(asked, 2);
  });

  test("a redirect to another registry gets that one's own token, without the login", async (install) => {
    const registry = await startRegistry(install, { auth: await tokenAuthentication(install) });
    for (const name of ["public/app", "private/app"])
      await push(install, APP, `${registry}/${name}`, AS_USER);
    let folder = "public";
    const front = await listen(install, (request, response) => {
      if (!request.headers.authorization)
        return response.writeHead(401, { "www-authenticate": 'Basic realm="front"' }).end();
      const location = `http://${registry}${request.url.replace("/v2/", `/v2/${folder}/`)}`;
      response.writeHead(307, { location }).end();
    });
    await pullAndRun(install, `${front}/app`, loggedIn(install, front));
    // The other registry would have taken this login.
    folder = "private";
    const complaint = new RegExp(`redirects to http://${registry}, which wants a login of its own`);
    await assertNotPulled(install, `${front}/app`, loggedIn(install, front), complaint);
  });

  test("a client that is killed ends a stalled download", async (install) => {
    let stalled;
    const reference = await behindProxy(
      install,
      (answer) => isBaseLayer(answer) && (stalled = answer.request.socket),
    );
    install.env.CARREL_POOL = "0";
    const client = install.start(["image", "pull", reference]);
    await until("the download stalls", () => stalled);
    client.child.kill("SIGKILL");
    await until(
      "it is given up",
      () => stalled.destroyed && install.stored("scratch").length === 0,
    );
    assert.deepEqual(storedLayers(install), []);
  });
});
