import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";

import { mount, network, website } from "../e2e/support/boundary.mjs";
import { environment } from "../e2e/support/bundles.mjs";
import { BUSYBOX, file, layoutOf, link, tar } from "../e2e/support/images.mjs";
import { IS_LONG, until } from "../e2e/support/install.mjs";
import { push, startRegistry } from "../e2e/support/registry.mjs";
import { everyItem, output, withCurrentSdk, withEachSdk, withoutMemory } from "./support/sdk.mjs";

// The first write to /usr takes seconds under an ordinary user's daemon, so only the long tests do one.
const INSTALLS_AS_ROOT = IS_LONG;

/** Returns a new template's builder, whose context holds `files`. */
function templateWith(rig, files = {}) {
  const fileContextPath = rig.install.path("context");
  for (const [name, content] of Object.entries(files)) {
    const target = path.join(fileContextPath, name);
    fs.mkdirSync(path.dirname(target), { recursive: true });
    fs.writeFileSync(target, content);
  }
  return rig.sdk.Template({ fileContextPath });
}

const fromBase = (rig, files) => templateWith(rig, files).fromTemplate("base");

async function build(rig, template, name, options) {
  const lines = [];
  const onBuildLogs = ({ message }) => void lines.push(message);
  const info = await rig.sdk.Template.build(template, name, { onBuildLogs, ...options });
  return { ...info, log: lines.join("\n") };
}

async function outputIn(rig, template, command, options) {
  const sandbox = await rig.create(template, options);
  const { stdout, stderr } = await sandbox.commands.run(command);
  await sandbox.kill();
  assert.equal(stderr, "");
  return stdout;
}

const pageOf = async (rig, sandbox, port) =>
  (await rig.request("GET", "/", { headers: { host: sandbox.getHost(port) } })).text;

const buildSandboxes = async (rig) =>
  (await rig.conversations()).filter((id) => id.startsWith("sbx"));

const GREETER = `import http.server, os, time
class Greeter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{os.environ['GREETING']} from {os.getcwd()}".encode())
time.sleep(0.3)
http.server.HTTPServer(("127.0.0.1", 8000), Greeter).serve_forever()
`;

const WHEEL = `import sys, zipfile
with zipfile.ZipFile("greeter-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("greeter.py", sys.argv[1])
    wheel.writestr("greeter-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: greeter\\nVersion: 1\\n")
    wheel.writestr("greeter-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    wheel.writestr("greeter-1.dist-info/RECORD", "")
`;

withEachSdk("templates", (test) => {
  test("one that installs a package and starts a server answers at once, after a restart too", async (rig) => {
    const { install } = rig;
    install.write("wheel.py", WHEEL);
    install.write("greeter.txt", GREETER);
    await install.host('python3 wheel.py "$(cat greeter.txt)"');
    const wheel = "greeter-1-py3-none-any.whl";
    const site = await website(install, (_, response) =>
      response.end(fs.readFileSync(install.path(wheel))),
    );
    await environment(install, "open", network(`app.test:${site.port}`));
    const template = templateWith(rig)
      .fromTemplate("open")
      .pipInstall(["--no-index", `http://app.test:${site.port}/${wheel}`], { g: INSTALLS_AS_ROOT })
      .setEnvs({ GREETING: "hello" })
      .setWorkdir("/srv/app")
      .setStartCmd("python3 -m greeter", rig.sdk.waitForPort(8000));
    const { log } = await build(rig, template, "greeter");
    assert.match(log, /\[1\/3\] RUN pip install[^]*Successfully installed greeter-1/);
    assert.deepEqual(await buildSandboxes(rig), []);

    const sandbox = await rig.create("greeter");
    assert.equal(await pageOf(rig, sandbox, 8000), "hello from /srv/app");
    await sandbox.pause(withoutMemory(rig));
    await sandbox.connect();
    assert.equal(await pageOf(rig, sandbox, 8000), "hello from /srv/app");
    await rig.restart();
    const other = await rig.create("greeter", { envs: { GREETING: "hi" } });
    assert.equal(await pageOf(rig, other, 8000), "hi from /srv/app");
  });

  test("files, owners, variables, the user and the directory are as the steps say", async (rig) => {
    const files = { "one.txt": "1", "src/.hidden": "2", "src/deep/b.js": "3", "a b.json": "4" };
    const template = fromBase(rig, files)
      .copy("one.txt", "renamed")
      .copy("one.txt", "/opt/new/", { user: "root", mode: 0o600 })
      .copy("src", "/opt/src")
      .copy("*.json", "/etc")
      .setEnvs({ PATH: "/opt/bin:$PATH", PLAIN: `a "b" \\c` })
      .runCmd("whoami >/opt/src/first")
      .setUser("root")
      .setWorkdir("/opt")
      .setWorkdir("work")
      .runCmd("whoami >second");
    await build(rig, template, "steps");
    const shown = await outputIn(
      rig,
      "steps",
      `whoami; pwd; echo "$PLAIN" \${PATH%%:*}; cat /opt/src/first second /opt/src/{.hidden,deep/b.js}; echo
       stat -c '%n %U %a' /home/user/renamed /opt/new/one.txt /opt/src/deep/b.js '/etc/a b.json' /etc`,
    );
    assert.deepEqual(shown.trimEnd().split("\n"), [
      "root",
      "/opt/work",
      'a "b" \\c /opt/bin',
      "user",
      "root",
      "23",
      "/home/user/renamed user 644",
      "/opt/new/one.txt root 600",
      "/opt/src/deep/b.js user 644",
      "/etc/a b.json user 644",
      "/etc root 755",
    ]);
  });
});

withCurrentSdk("templates", (test) => {
  test("steps come from the cache until one changes or is forced, with what they left in /tmp", async (rig) => {
    const stamps = async (content, change = (same) => same, options = {}) => {
      const start = fromBase(rig, { input: content })
        .runCmd("cat /proc/sys/kernel/random/uuid | tee /tmp/first")
        .setEnvs({ KEPT: "kept" });
      const template = change(start)
        .copy("input", "input")
        .runCmd("{ cat /tmp/first /proc/sys/kernel/random/uuid; echo $KEPT $(cat input); } >all");
      const { log } = await build(rig, template, "cached", options);
      const lines = (await outputIn(rig, "cached", "cat all; ls /var/tmp")).trimEnd().split("\n");
      assert.deepEqual(lines.slice(2), [`kept ${content}`]);
      return [lines[0], lines[1], log.match(/^CACHED/gm)?.length ?? 0];
    };
    const [first, second] = await stamps("a");
    const compared = ([one, two, cached]) => [one === first, two === second, cached];
    assert.deepEqual(compared(await stamps("a")), [true, true, 4]);
    assert.deepEqual(compared(await stamps("b")), [true, false, 1]);
    assert.deepEqual(compared(await stamps("a", (t) => t.skipCache())), [true, false, 1]);
    assert.deepEqual(compared(await stamps("a", undefined, { skipCache: true })), [
      false,
      false,
      0,
    ]);
    assert.deepEqual(await everyItem(rig.sdk.Sandbox.listSnapshots()), []);
  });

  test("a step sees a mount's present files", async (rig) => {
    await environment(rig.install, "mounting", mount(rig.install.write("version", ""), "/version"));
    for (const version of ["1", "2"]) {
      rig.install.write("version", version);
      await build(rig, templateWith(rig).fromTemplate("mounting").runCmd("cp /version ."), "app");
      assert.equal(await outputIn(rig, "app", "cat version"), version);
    }
  });

  test("a failed build says why, leaves no template, and keeps the earlier one", async (rig) => {
    const { Template, waitForFile } = rig.sdk;
    await build(rig, fromBase(rig).runCmd("echo good >state"), "app");
    const spoilt = () => fromBase(rig).runCmd("echo bad >state");
    for (const [template, complaint] of [
      [spoilt().runCmd("echo oops >&2; exit 3"), /step 2, RUN .*exit status 3.*ends: oops/],
      [spoilt().runCmd("curl -sS http://other.test/"), /step 2.*other\.test/],
      [spoilt().setUser("nemo"), /step 2, USER nemo: there is no user 'nemo'/],
      [spoilt().setStartCmd("echo no; exit 4", waitForFile("/never")), /status 4.*ends: no/],
      [templateWith(rig).fromTemplate("missing"), /no template 'missing'/],
      [templateWith(rig).fromImage("127.0.0.1:1/app"), /carrel image pull '?127\.0\.0\.1:1\/app/],
    ])
      await rig.refused(
        build(rig, template, "app", { tags: ["default", "new"] }),
        "BuildError",
        complaint,
      );
    await rig.refused(build(rig, spoilt().runCmd("false"), "other"), "BuildError");
    for (const name of ["base", "a b", "app:a/b"])
      await rig.refused(build(rig, spoilt(), name), "BuildError", /cannot be a/);
    assert.deepEqual(
      [await Template.exists("app:new"), await Template.exists("other"), await buildSandboxes(rig)],
      [false, false, []],
    );
    assert.equal(await outputIn(rig, "app", "cat state"), "good\n");
  });

  test("tags are given, moved, listed and removed, and are the tenant's own", async (rig) => {
    const { Sandbox, Template } = rig.sdk;
    const version = (text) => fromBase(rig).runCmd(`echo ${text} >version`);
    const one = await build(rig, version("one"), "app:v1", { tags: ["stable"] });
    const two = await build(rig, version("two"), "app:v2");
    assert.deepEqual([one.tags, await Template.exists("app")], [["stable", "v1"], true]);
    assert.deepEqual(await Template.assignTags("app:v2", ["stable", "default"]), {
      buildId: two.buildId,
      tags: ["stable", "default"],
    });
    await Template.removeTags("app", "v2");
    const tags = (await Template.getTags(one.templateId)).map((each) => [each.tag, each.buildId]);
    assert.deepEqual(Object.fromEntries(tags), {
      v1: one.buildId,
      stable: two.buildId,
      default: two.buildId,
    });
    await build(
      rig,
      templateWith(rig).fromTemplate("app:v1").runCmd("echo more >>version"),
      "child",
    );
    const versions = [];
    for (const name of ["app", `app:${one.buildId}`, "child"])
      versions.push(await outputIn(rig, name, "cat version"));
    assert.deepEqual(versions, ["two\n", "one\n", "one\nmore\n"]);

    const rival = await rig.key("--tenant", "rival");
    assert.equal(await Template.exists("app", rival), false);
    await rig.refused(rig.create("app", rival), "SandboxError", /no template/);
    await rig.refused(Template.getBuildStatus(one, rival), "BuildError", /no build/);
    assert.doesNotMatch((await build(rig, version("one"), "app", rival)).log, /CACHED/);
    assert.equal(await Sandbox.deleteSnapshot("app"), true);
    assert.deepEqual(
      [await Template.exists("app"), await Template.exists("app", rival)],
      [false, true],
    );
  });

  test("a build in the background is followed, hidden, and ended with its key or the daemon", async (rig) => {
    const { Sandbox, Template } = rig.sdk;
    const begin = async (key) => {
      const template = fromBase(rig).runCmd("yes | head -c 3000000").runCmd("sleep 900");
      const info = await Template.buildInBackground(template, "slow", { ...key, skipCache: true });
      let logsOffset = 0;
      const lines = [];
      await until("the second step runs", async () => {
        const { status, logEntries } = await Template.getBuildStatus(info, { ...key, logsOffset });
        assert.equal(status, "building");
        logsOffset += logEntries.length;
        lines.push(...logEntries.map(({ message }) => message));
        return lines.at(-1) === "[2/2] RUN sleep 900";
      });
      assert.match(lines.at(-2), /the rest of it is left out/);
      return info;
    };
    const info = await begin();
    assert.deepEqual(
      [await everyItem(Sandbox.list()), (await buildSandboxes(rig)).length],
      [[], 1],
    );
    await rig.restart();
    await rig.refused(Template.getBuildStatus(info), "BuildError", /when the server restarts/);
    assert.deepEqual([await Template.exists("slow"), await buildSandboxes(rig)], [false, []]);

    const key = await rig.key();
    await begin(key);
    await rig.install.json("token", "revoke", key.apiKey.slice(4, 20));
    await until("its sandbox is gone", async () => (await buildSandboxes(rig)).length === 0);
  });

  test("a Dockerfile builds on an image that an admin's key pulls, and a timed wait is not repeated", async (rig) => {
    const programs = "tar cp chown dirname grep sleep httpd mv tail".split(" ");
    const root = tar(
      BUSYBOX,
      programs.map((name) => link(`bin/${name}`, "busybox")),
    );
    const image = await push(
      rig.install,
      layoutOf([root]),
      `${await startRegistry(rig.install)}/small`,
    );
    const template = (base) =>
      templateWith(rig, { "index.html": "page" }).fromDockerfile(
        `FROM ${base}\nWORKDIR /www\nCOPY index.html .\nRUN echo " two" >>index.html`,
      );
    const serving = () =>
      template(image).setStartCmd("httpd -f -p 8000", rig.sdk.waitForTimeout(1000));
    await rig.refused(build(rig, serving(), "web"), "BuildError", /is not stored/);
    const { log } = await build(rig, serving(), "web", await rig.key("--admin"));
    assert.match(log, /Pulling[^]*waits for port 8000/);
    assert.equal(await pageOf(rig, await rig.create("web"), 8000), "page two\n");
    await build(rig, template(image), "stored");
    const rival = await rig.key("--tenant", "rival");
    await rig.refused(build(rig, template(image), "web", rival), "BuildError", /may not use|only/);
    await build(rig, template("e2bdev/base"), "usual");
    assert.equal(await outputIn(rig, "usual", "whoami; cat index.html"), "user\npage two\n");
  });

  test("an upload needs its URL's pass, and a bad archive fails only its build", async (rig) => {
    const outside = rig.install.path("outside");
    const tryArchive = async (body) => {
      const { buildID } = (await rig.control("POST", "/v3/templates", { name: "raw" })).body;
      const { url } = (await rig.control("GET", "/templates/raw/files/abc")).body;
      assert.equal((await fetch(url.replace("abc?", "abd?"), { method: "PUT", body })).status, 401);
      assert.equal((await fetch(url, { method: "PUT", body })).status, 200);
      const steps = [{ type: "COPY", args: ["a", "a"], filesHash: "abc", force: true }];
      await rig.control("POST", `/v2/templates/raw/builds/${buildID}`, {
        fromTemplate: "base",
        steps,
      });
      assert.equal((await fetch(url, { method: "PUT", body })).status, 404);
      return until("it ends", async () => {
        const { status, reason } = (
          await rig.control("GET", `/templates/raw/builds/${buildID}/status`)
        ).body;
        return status !== "building" && (reason?.message ?? status);
      });
    };
    assert.match(await tryArchive("x".repeat(2000)), /step 1, COPY a a: .*tar/);
    assert.match(await tryArchive(tar(file("b", "1"))), /does not hold/);
    assert.match(await tryArchive(tar(file("a", "1"), file(`../../..${outside}`, "2"))), /\.\./);
    assert.equal(fs.existsSync(outside), false);
    assert.equal(await tryArchive(tar(file("a", "1"))), "ready");
    assert.equal(await output(await rig.create("raw"), "cat a"), "1");
  });
});
