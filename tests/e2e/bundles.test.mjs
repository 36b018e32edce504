import assert from "node:assert/strict";
import fs from "node:fs";
import { gzipSync } from "node:zlib";

import {
  COUNTER,
  entriesOf,
  environment,
  newKey,
  ownNames,
  PlainStore,
  push,
  toolEntry,
  versioned,
  writeBundle,
} from "./support/bundles.mjs";
import { asOneUser, digestOf, file, link, onHost, tar } from "./support/images.mjs";
import { asEachUser, assertRefused, Install } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { assertError, serve } from "./support/server.mjs";

const APP = 'bundles.app = "app"';
const PICTURE = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);

const hexOf = (digest) => digest.slice("sha256:".length);
const trusting = (key) => `bundle_store.trusted_keys = ["${key}"]`;
const noticesIn = (text) => [...text.matchAll(/carrel: notice: (\w+)/g)].map((match) => match[1]);

async function listed(install) {
  return (await install.json("bundle", "ls")).map(({ name, tag, digest }) => [name, tag, digest]);
}

/** Wakes the conversation "c" anew, and checks that it runs without "app", for this reason. */
async function assertNotMounted(install, flags, reason) {
  await install.run(["rm", "c"]);
  const result = await install.bash("test ! -e /opt/tools/app", "-c", "c", ...flags);
  assert.equal(result.status, 0, result.stderr);
  assert.deepEqual(noticesIn(result.stderr), ["tool_unavailable"]);
  assert.match(result.stderr, reason);
  const [bundle] = (await install.json("show", "c")).bundles;
  assert.deepEqual([bundle.name, bundle.mounted, bundle.digest], ["app", false, null]);
  assert.match(bundle.reason, reason);
  const tools = await install.json("tools", "-c", "c");
  assert.deepEqual(ownNames(tools.filter(({ offered }) => offered)), []);
  assert.match(tools.find(({ name }) => name === "app_*").reason, reason);
}

asEachUser("mounted bundles", (test) => {
  test("are read-only under their key, with bin/ on PATH", async (install) => {
    const folder = writeBundle(install, versioned("app", "one"));
    fs.symlinkSync("app-version", `${folder}/bin/alias`);
    await install.json("bundle", "push", folder);
    const flags = await environment(install, "e", 'bundles.other = "app"');
    for (const user of ["user", "root"]) {
      const script = `command -v app-version; alias=$(env alias); echo $alias; cd /opt/tools/other
        touch new; echo >>bin/app-version; rm bundle.toml; chmod 777 bin; ls; app-version`;
      const result = await install.bash(script, "--user", user, ...flags);
      assert.equal(
        result.stdout,
        "/opt/tools/other/bin/app-version\none\nbin\nbundle.toml\none\n",
        result.stderr,
      );
      assert.equal(result.stderr.match(/Read-only file system|Permission denied/g).length, 4);
    }
    assert.equal((await install.bash("app-version")).status, 127);
  });
});

asOneUser("the daemon's bundle store", (test) => {
  test("gives the same digest to the same content, however it comes", async (install) => {
    const api = (await serve(install)).admin;
    const files = versioned("app", "one");
    const digest = await push(install, files);
    assert.match(digest, /^sha256:[0-9a-f]{64}$/);

    const other = writeBundle(install, { ...files, ".git/HEAD": "another history" });
    fs.utimesSync(`${other}/bundle.toml`, 1, 1);
    fs.chmodSync(`${other}/bundle.toml`, 0o444);
    assert.equal((await install.run(["bundle", "push", other])).stdout, `${digest}\n`);
    for (const body of [tar(entriesOf(files)), gzipSync(tar(entriesOf(files).reverse()))])
      assert.equal((await api.ok("PUT", "/v1/bundles/app:put", body)).digest, digest);
    assert.deepEqual(install.stored("bundles"), [hexOf(digest)]);

    fs.chmodSync(`${other}/bundle.toml`, 0o555);
    const different = [
      (await install.json("bundle", "push", other)).digest,
      await push(install, versioned("app", "two")),
      await push(install, { ...files, a: "" }),
      await push(install, { ...files, b: "" }),
    ];
    assert.equal(new Set([digest, ...different]).size, 5);
  });

  test("lists, removes and collects builds, and spares those in use", async (install) => {
    const one = await push(install, versioned("app", "one"), "--tag", "1");
    const two = await push(install, versioned("app", "two"));
    const three = await push(install, versioned("app", "three"));
    await push(install, versioned("app", "three"), "--tag", "3");
    assert.deepEqual(await listed(install), [
      ["app", "1", one],
      ["app", "3", three],
      ["app", "latest", three],
      ["app", null, two],
    ]);

    const pinned = await environment(install, "pinned", `bundles.app = "app@${two}"`);
    assert.equal((await install.json("gc")).bundles, 0);
    await install.json("env", "rm", pinned[1]);
    assert.equal((await install.json("gc")).bundles, 1);
    await install.json("bundle", "rm", `app@${three}`);
    assert.deepEqual(await listed(install), [["app", "1", one]]);
    assert.deepEqual(install.stored("bundles"), [hexOf(one)]);
    assertRefused(await install.run(["bundle", "rm", "app"]), 1, "not_found", /there is app:1/);

    const flags = await environment(install, "e", 'bundles.app = "app:1"');
    await install.output("true", "-c", "c", ...flags);
    assert.match((await install.run(["bundle", "rm", "app:1"])).stderr, /'e' names it/);
    assert.equal((await install.json("gc")).bundles, 0);
    assert.equal(await install.output("app-version", "-c", "c"), "one\n");
    await assertNotMounted(install, flags, /the store has no app:1/);
    assert.equal((await install.json("gc")).bundles, 1);
    assert.deepEqual(install.stored("bundles"), []);
  });

  test("refuses a bad bundle with the cause, and stores nothing", async (install) => {
    const api = (await serve(install)).admin;
    const manifest = (...lines) => ({ "bundle.toml": ['name = "app"', ...lines].join("\n") });
    const tool = (more) => toolEntry("t", ["true"], more);
    for (const [files, cause] of [
      [{ readme: "" }, /bundle\.toml/],
      [{ "bundle.toml": "" }, /gives no name/],
      [manifest("colour = 1"), /colour/],
      [manifest(tool(), tool()), /two tools are named 't'/],
      [
        manifest(tool('input_schema = { type = "object", required = 3 }')),
        /input_schema.*required/,
      ],
      [manifest(toolEntry("t", ["bin/absent"])), /'bin\/absent' is not in the bundle/],
      [{ ...manifest(toolEntry("t", ["plain"])), plain: "" }, /'plain' is not executable/],
    ]) {
      const result = await install.run(["bundle", "push", writeBundle(install, files)]);
      assertRefused(result, 1, "invalid_request", cause);
    }
    const linked = writeBundle(install, manifest());
    fs.symlinkSync("../outside", `${linked}/out`);
    assertRefused(await install.run(["bundle", "push", linked]), 1, "invalid_request", /escapes/);

    for (const [name, entries, cause] of [
      ["other", [], /that of the bundle 'app', not 'other'/],
      ["app", [file("../out", "")], /escapes/],
      ["app", [file(install.path("out"), "")], /escapes/],
      ["app", [link("out", install.folder), file("out/out", "")], /escapes/],
      ["app", [link("a/up", ".."), link("out", "a/up/..")], /escapes/],
    ]) {
      const reply = await api.call(
        "PUT",
        `/v1/bundles/${name}`,
        tar(entriesOf(manifest()), entries),
      );
      assertError(reply, 400, "invalid_request", cause);
    }
    assert.deepEqual([await listed(install), install.stored("bundles")], [[], []]);
    assert.ok(!fs.existsSync(install.path("out")));
  });

  test("mounts only what a trusted key has signed, where keys are set", async (install) => {
    const trusted = newKey();
    await push(install, versioned("app", "one"));
    const flags = await environment(install, "e", APP, trusting(trusted.key));
    await assertNotMounted(install, flags, /no valid signature/);

    const own = (await install.run(["bundle", "sign", "app"])).stdout.trim();
    assert.equal(fs.statSync(`${install.home}/signing.pem`).mode & 0o777, 0o600);
    await assertNotMounted(install, flags, /none of the environment's trusted_keys/);

    const pem = install.write("key.pem", trusted.pem, 0o600);
    const signed = await install.json("bundle", "sign", "app", "--key", pem);
    assert.deepEqual([signed.key, signed.signers], [trusted.key, [own, trusted.key]]);
    assert.equal(await install.output("app-version", ...flags), "one\n");

    await push(install, versioned("app", "two"));
    await assertNotMounted(install, flags, /no valid signature/);
  });

  test("takes a signature only over the build's own name and digest", async (install) => {
    const api = (await serve(install)).admin;
    const { key, over } = newKey();
    const digest = await push(install, versioned("app", "one"));
    const add = (signature) => api.call("POST", "/v1/bundles/app/signatures", { key, signature });
    for (const signature of [over("other", digest), over("app", digestOf("")), "00"])
      assertError(await add(signature), 400, "invalid_request", /signature/);
    assert.deepEqual((await add(over("app", digest))).body.signers, [key]);
  });

  test("does not mount files that were changed on its disk, until a push", async (install) => {
    const digest = await push(install, versioned("app", "one"));
    const flags = await environment(install, "e", APP);
    await install.run(["stop"]);
    const program = `${install.home}/sandboxes/bundles/${hexOf(digest)}/bin/app-version`;
    fs.appendFileSync(program, "echo more\n");
    await assertNotMounted(install, flags, /tampered with/);
    await push(install, versioned("app", "one"));
    assert.equal(await install.output("app-version", ...flags), "one\n");
  });

  test("is added to a database of version 4, whose conversations go on", async (install) => {
    await install.output("echo kept >a", "-c", "c");
    await install.run(["stop"]);
    const undo = `DROP TABLE turn_outcomes; ALTER TABLE tokens DROP COLUMN label;
      DROP TABLE connections; DROP TABLE jobs; DROP INDEX prompts;
      DROP TABLE activations; DROP TABLE turns; DROP INDEX events_of_turns;
      ALTER TABLE events DROP COLUMN turn; DROP TABLE bundle_tags; DROP TABLE bundles;
      DROP TABLE cluster_facts; DROP TABLE nodes; DROP TABLE owners; DROP TABLE changes;
      DROP TABLE saved_trees; DROP TABLE chores; DROP TABLE rentals; DROP TABLE remote_disks; DROP TABLE sites; DROP TABLE booking_parts; DROP TABLE bookings;
      ALTER TABLE additions RENAME COLUMN mode TO writable;
      ALTER TABLE conversations DROP COLUMN bundles; PRAGMA user_version = 4;`;
    await onHost(
      install,
      `python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])' \
        ${install.home}/carrel.db '${undo}'`,
    );
    assert.deepEqual((await install.json("show", "c")).bundles, []);
    assert.equal(await install.output("cat a", "-c", "c"), "kept\n");
    await push(install, versioned("app", "one"));
    const flags = await environment(install, "e", APP);
    assert.equal(await install.output("app-version", ...flags), "one\n");
  });
});

asOneUser("a remote bundle store", (test) => {
  /** A store that alone has "app", and an environment that takes it from there. */
  async function published(install, ...lines) {
    const store = await PlainStore.open(install);
    // First, because applying an environment fetches what the store has.
    const flags = await environment(install, "e", APP, store.setting, ...lines);
    await push(install, versioned("app", "one"));
    return { store, flags, digest: await store.take("app") };
  }
  const downloads = (store) => store.requests.filter((url) => url.endsWith(".tar.gz")).length;

  test("of plain files gives a build once, and each wake follows its tag", async (install) => {
    const { store, digest, flags } = await published(install);
    assert.deepEqual(fs.readdirSync(`${store.folder}/v1/bundles/app`, { recursive: true }).sort(), [
      "sha256",
      `sha256/${hexOf(digest)}.sig`,
      `sha256/${hexOf(digest)}.tar.gz`,
      "tags",
      "tags/latest",
    ]);
    for (const id of ["a", "b"])
      assert.equal(await install.output("app-version", "-c", id, ...flags), "one\n");
    assert.equal(downloads(store), 1);
    assert.match((await install.json("bundle", "ls"))[0].store, /^http:\/\/127\.0\.0\.1:/);

    await push(install, versioned("app", "two"));
    await store.take("app");
    assert.equal(await install.output("app-version", ...flags), "two\n");

    fs.rmSync(`${store.folder}/v1/bundles/app/tags/latest`);
    await assertNotMounted(install, flags, /answered 404/);
    store.stop();
    await assertNotMounted(install, flags, /down or out of reach/);
  });

  test("may be another Carrel, with a token that has the grant", async (install) => {
    const other = new Install(install.user);
    install.cleanUps.push(() => other.close());
    const server = await serve(other);
    await push(other, versioned("app", "one"));
    const { key } = await other.json("bundle", "sign", "app");
    const useToken = async (grant) => {
      const { token } = await server.as("--grant", grant);
      const stored = await install.run(["secret", "set", "store"], { input: token });
      assert.equal(stored.status, 0, stored.stderr);
    };
    await useToken("shell");
    const flags = await environment(
      install,
      "e",
      APP,
      `bundle_store.url = "${server.url}"`,
      'bundle_store.token = "${secret:store}"',
      trusting(key),
    );
    await assertNotMounted(install, flags, /403.*bundle_store\.token/);
    await useToken("bundle_store");
    assert.equal(await install.output("app-version", ...flags), "one\n");
  });

  test("gets no request for an environment without bundles", async (install) => {
    const store = await PlainStore.open(install);
    const flags = await environment(install, "e", store.setting);
    await install.output("true", "-c", "c", ...flags);
    await install.json("tools", "-c", "c");
    await (await connect(install, flags)).call("workspace_status");
    assert.deepEqual(store.requests, []);
  });

  test("cannot pass off other content, or a path that escapes", async (install) => {
    const { store, digest, flags } = await published(install);
    const entries = entriesOf(versioned("app", "one"));
    for (const [archive, reason] of [
      [tar(entriesOf(versioned("app", "changed"))), /tampered with/],
      [tar(entries, file("../out", "")), /'\.\.\/out' escapes/],
      [tar(entries, link("out", install.folder)), /escapes/],
      [tar(entries, link("out", install.folder), file("out/out", "")), /escapes/],
    ]) {
      store.place("app", digest, gzipSync(archive));
      await assertNotMounted(install, flags, reason);
    }
    assert.deepEqual(install.stored("bundles"), []);
    assert.ok(!fs.existsSync(install.path("out")));
    store.place("app", digest, gzipSync(tar(entries)));
    assert.equal(await install.output("app-version", ...flags), "one\n");
  });

  test("cannot pass off an unsigned build, or a signed one of another name", async (install) => {
    const { key, over } = newKey();
    const { store, digest, flags } = await published(install, trusting(key));
    await assertNotMounted(install, flags, /no valid signature/);

    await push(install, versioned("other", "one"));
    const other = await store.take("other");
    store.place("app", other, fs.readFileSync(store.file("other", other, ".tar.gz")));
    fs.writeFileSync(store.file("app", other, ".sig"), `${key} ${over("other", other)}\n`);
    await assertNotMounted(install, flags, /no valid signature for its name/);
    assert.equal(downloads(store), 0);
    const unchecked = await environment(install, "unchecked", APP, store.setting);
    await assertNotMounted(install, unchecked, /that of the bundle 'other', not 'app'/);

    fs.writeFileSync(`${store.folder}/v1/bundles/app/tags/latest`, digest);
    fs.writeFileSync(store.file("app", digest, ".sig"), `${key} ${over("app", digest)}\n`);
    assert.equal(await install.output("app-version", ...flags), "one\n");
  });

  /** Opens a shell while the store fails, and checks what the person and the model are told. */
  async function assertBothLearn(install, flags, reason) {
    const shell = await install.run(["shell", "-c", "c", ...flags], { input: "echo $((6 * 7))\n" });
    assert.deepEqual([shell.status, /42/.test(shell.stdout)], [0, true], shell.stderr);
    assert.deepEqual(noticesIn(shell.stderr), ["tool_unavailable"]);
    assert.match(shell.stderr, reason);

    const mcp = await connect(install, ["-c", "c"]);
    assert.deepEqual(ownNames(Object.values(await mcp.tools())), []);
    const { text } = await mcp.call("bash", { command: "true" });
    assert.deepEqual(noticesIn(text), ["tool_unavailable"]);
    assert.match(text, reason);
    const [missing] = (await mcp.call("workspace_status")).structuredContent.missing_tools;
    assert.equal(missing.name, "app_*");
    assert.match(missing.reason, reason);
    const refused = await mcp.call("workspace_tool", { tool: "app_version" });
    assert.deepEqual([refused.isError, reason.test(refused.text)], [true, true], refused.text);
    return mcp;
  }

  test("that is stopped keeps no shell from opening, and the next wake has the tool", async (install) => {
    const { store, flags } = await published(install);
    store.stop();
    const mcp = await assertBothLearn(install, flags, /store is down or out of reach/);

    await store.start();
    assert.equal((await install.bash("app-version", "-c", "c")).status, 127);
    await install.json("sleep", "c");
    const result = await install.bash("app-version", "-c", "c");
    assert.equal(result.stdout, "one\n");
    assert.doesNotMatch(result.stderr, /tool_unavailable|stale_tools/);
    assert.deepEqual(ownNames(Object.values(await mcp.tools())), ["app_version"]);
    assert.match((await mcp.call("app_version")).text, /^one$/m);
  });

  test("that hangs keeps no shell from opening", async (install) => {
    const store = await PlainStore.open(install);
    store.hangs = true;
    const flags = await environment(
      install,
      "e",
      APP,
      store.setting,
      'bundle_store.timeout = "200ms"',
    );
    await assertBothLearn(install, flags, /did not deliver within 200ms/);
  });

  test("that has refused a bundle does not give it back by going down", async (install) => {
    const { store, flags } = await published(install);
    await install.output("app-version", ...flags);
    store.refuses = true;
    await assertNotMounted(install, flags, /answered 401/);
    store.stop();
    await assertNotMounted(install, flags, /down or out of reach/);
  });

  test("that fails is replaced by the cached copy, after a restart too", async (install) => {
    const { store, digest, flags } = await published(install);
    await install.output("true", ...flags);
    for (const [id, fail] of Object.entries({
      hanging: () => (store.hangs = true),
      stopped: () => store.stop(),
      restarted: () => install.run(["stop"]),
    })) {
      await fail();
      const result = await install.bash("app-version", "-c", id, ...flags);
      assert.deepEqual([result.stdout, noticesIn(result.stderr)], ["one\n", []], id);
      const [bundle] = (await install.json("show", id)).bundles;
      assert.deepEqual([bundle.mounted, bundle.digest], [true, digest]);
      assert.match(bundle.reason, /a cached copy serves, because/);
    }
    const strict = await environment(install, "strict", APP, store.setting, trusting(newKey().key));
    await assertNotMounted(install, strict, /down or out of reach/);
  });
});

asOneUser("a bundle's tools", (test) => {
  test("keep their build and schema in a live sandbox, which is told once", async (install) => {
    const needing = (field) => `input_schema = { type = "object", required = ["${field}"] }`;
    const one = await push(install, versioned("app", "one", needing("a")));
    await install.output("true", "-c", "c", ...(await environment(install, "e", APP)));
    const mcp = await connect(install, ["-c", "c"]);
    const state = async (given) => {
      const person = await install.bash("app-version", "-c", "c");
      const model = await mcp.call("app_version", given);
      assert.ok(!model.isError, model.text);
      return {
        printed: [person.stdout, model.content.at(-1).text],
        notices: [noticesIn(person.stderr), noticesIn(model.text)],
        required: (await mcp.tools()).app_version.inputSchema.required,
        digest: (await install.json("show", "c")).bundles[0].digest,
      };
    };
    const both = (value) => [value, value];

    const two = await push(install, versioned("app", "two", needing("b")));
    const kept = { printed: both("one\n"), required: ["a"], digest: one };
    assert.deepEqual(await state({ a: 1 }), { ...kept, notices: both(["stale_tools"]) });
    assert.deepEqual(await state({ a: 1 }), { ...kept, notices: both([]) });
    await install.json("sleep", "c");
    assert.deepEqual(await state({ b: 1 }), {
      printed: both("two\n"),
      required: ["b"],
      digest: two,
      notices: both(["sandbox_restarted"]),
    });
  });

  test("with colliding names, or beside a bad schema, get no sandbox", async (install) => {
    await push(install, { "bundle.toml": `name = "app"\n${toolEntry("file", ["true"])}` });
    const declaring = (name, schema) =>
      `${APP}\n[tools.client.${name}]\ndescription = "A tool."\ninput_schema = ${schema}\n`;
    for (const [text, cause] of [
      ['bundles.read = "app"', /'read_file', which collides/],
      [declaring("app_file", '{ type = "object" }'), /'app_file', which collides/],
      [declaring("ask", '{ type = "object", required = 3 }'), /required/],
      [`${APP}\n[tools.carrier.ask]`, /carrier/],
    ]) {
      const result = await install.bash("true", "-c", "c", "-e", install.write("e.toml", text));
      assertRefused(result, 125, "invalid_environment", cause);
    }
    assert.deepEqual([await install.json("ls"), install.stored("disks")], [[], []]);
    assert.equal((await install.json("status")).sandboxes, 0);
  });

  test("give structured results, pictures and failures", async (install) => {
    const script = (text) => ["sh", "-c", text];
    await push(install, {
      "dot.png": PICTURE,
      "bundle.toml": [
        'name = "app"',
        toolEntry(
          "echo",
          script("tee -a calls"),
          'input_schema = { type = "object", required = ["count"], properties.count.type = "integer" }',
        ),
        toolEntry("draw", ["cat", "dot.png"]),
        toolEntry("fail", script("echo {}; echo broken >&2; exit 3")),
        toolEntry("hang", ["sleep", "600"], 'timeout = "200ms"'),
      ].join("\n"),
    });
    const mcp = await connect(install, ["-c", "c", ...(await environment(install, "e", APP))]);
    assert.deepEqual((await mcp.call("app_echo", { count: 2 })).structuredContent, { count: 2 });
    assert.deepEqual((await mcp.call("app_draw")).content, [
      { type: "image", mimeType: "image/png", data: PICTURE.toString("base64") },
    ]);
    for (const [tool, given, cause] of [
      ["app_fail", {}, /broken.*exit status 3/s],
      ["app_hang", {}, /200ms/],
      ["app_echo", {}, /count/],
      ["app_echo", { count: "two" }, /count.*integer/],
    ]) {
      const result = await mcp.call(tool, given);
      assert.equal(result.isError, true, result.text);
      assert.match(result.text, cause);
    }
    assert.equal(await install.output("cat calls; ! pgrep -x sleep", "-c", "c"), '{"count":2}\n');
    assert.equal((await install.run(["tools", "-c", "c", "call", "app_fail"])).status, 1);
  });

  test("may come from its MCP server, of which each conversation has its own", async (install) => {
    await push(install, COUNTER);
    const flags = await environment(install, "e", 'bundles.tally = "counter"');
    const count = async (id) =>
      (await install.run(["tools", "-c", id, ...flags, "call", "tally_count"])).stdout;
    const said = (calls) => `${calls} from /opt/tools/tally/server.py\n`;
    assert.deepEqual([await count("a"), await count("a"), await count("b")], [1, 2, 1].map(said));
    assert.equal(
      await install.output("carrel-guest tools call tally_count {}", "-c", "a"),
      said(3),
    );
  });

  test("work in the example, as a tool and as a program", async (install) => {
    fs.cpSync(new URL("../../examples/bundle", import.meta.url), install.path("lint"), {
      recursive: true,
    });
    await install.json("bundle", "push", "lint", "--tag", "1.2");
    const flags = await environment(install, "e", 'bundles.lint = "lint:1.2"');
    const linted = await install.bash("printf 'a \\nlong\\n' >a; lint a", "-c", "c", ...flags);
    assert.deepEqual([linted.status, linted.stdout], [1, "a:1: trailing space\n"]);
    const called = await install.json(
      "tools",
      "-c",
      "c",
      "call",
      "lint_check",
      '{"path":"a","width":3}',
    );
    assert.deepEqual(called.structuredContent.findings, [
      { line: 1, problem: "trailing space" },
      { line: 2, problem: "over 3 characters" },
    ]);
  });
});
