// An environment's set-up and services, and a devcontainer.json as an environment.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";

import { activate, agent, assertEnded, steps } from "./support/agent.mjs";
import { environment, mount } from "./support/boundary.mjs";
import { importBase, writeTree } from "./support/builds.mjs";
import { sh } from "./support/images.mjs";
import { asEachUser, asOrdinaryUser, assertRefused, IS_LONG, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { inRepo, makeRepository } from "./support/review.mjs";

const REVIEWED = mount("repo", "/workspace", 'mode = "review"');
const service = (name, settings) =>
  `[services.${name}]\n${Object.entries(settings)
    .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
    .join("")}`;

asEachUser("set-up", (test) => {
  test("runs once, and later sandboxes share its result until an input changes", async (install) => {
    writeTree(install, "repo", {
      "package-lock.json": "1",
      "install.sh": "mkdir deps; echo $RANDOM$RANDOM >deps/id",
      code: "1",
    });
    const flags = environment(
      install,
      'setup = ["bash install.sh", "sudo cp deps/id /opt/id"]\n',
      REVIEWED,
    );
    const idIn = (...more) =>
      install.output(
        "cmp deps/id /opt/id && cat deps/id && echo changed >deps/id",
        ...flags,
        ...more,
      );
    const [first, ...others] = await Promise.all([idIn("-c", "a"), idIn("-c", "b"), idIn()]);
    assert.deepEqual(others, [first, first]);
    assert.equal(fs.existsSync(install.path("repo/deps")), false);
    await install.json("stop");
    writeTree(install, "repo", { code: "2" });
    assert.equal(await idIn("-c", "c"), first);
    assert.equal(await install.output("cat code", "-c", "c"), "2");

    const ids = new Set([first]);
    for (const change of [
      { "package-lock.json": "2" },
      { "install.sh": "mkdir deps; echo new >deps/id" },
    ]) {
      writeTree(install, "repo", change);
      ids.add(await idIn());
    }
    assert.equal(ids.size, 3);
    await install.json("sleep", "a");
    assert.equal(await install.output("cat /opt/id deps/id", "-c", "a"), `${first}changed\n`);
    for (const id of ["a", "b", "c"]) await install.json("rm", id, "--force");
    await install.json("gc");
    await until(
      "its files have gone",
      () =>
        install.stored("sealed").length === 0 &&
        !install.stored("disks").some((name) => name.includes("-")),
    );
  });
});

asOrdinaryUser("set-up and services", (test) => {
  test("a set-up that fails is told, leaves no conversation, and fails a turn", async (install) => {
    const flags = environment(
      install,
      'setup = ["true", "echo the cause >&2; exit 3"]\n',
      agent(install),
    );
    assertRefused(
      await install.bash("echo ran", "-c", "c", ...flags),
      125,
      "setup_failed",
      /status 3.*the cause/,
    );
    assert.deepEqual(await install.json("ls"), []);
    assertEnded(
      await activate(install, flags, { prompt: "Hello." }),
      2,
      "fatal_failure",
      "setup_failed",
      /the cause/,
    );
    const slow = environment(install, 'setup = ["sleep 600"]\nsetup_timeout = "200ms"');
    assertRefused(
      await install.bash("true", ...slow),
      125,
      "setup_failed",
      /timed_out[^]*setup_timeout/,
    );
  });

  test("a set-up runs again when a folder that it made in an rw mount has gone", async (install) => {
    writeTree(install, "repo", { "other/file": "" });
    const flags = environment(
      install,
      'setup = ["mkdir -p deps; cd deps; echo ran >>log"]\n',
      mount("repo", "/workspace", 'mode = "rw"'),
    );
    for (const gone of ["nothing", "other", "deps"]) {
      fs.rmSync(install.path(`repo/${gone}`), { recursive: true, force: true });
      assert.equal(await install.output("cat deps/log", ...flags), "ran\n", gone);
    }
  });

  test("a set-up never hides a later edit or commit, and a commit alone does not run it again", async (install) => {
    await makeRepository(install, "echo 1 >code");
    const stamp = "echo $RANDOM$RANDOM >~/id";
    const flags = (script) => environment(install, `setup = ["${stamp}; ${script}"]\n`, REVIEWED);
    const commit = () =>
      inRepo(
        install,
        "echo more >>code; git -c user.name=a -c user.email=a@a.test commit -qam more",
      );
    const first = await install.output(
      "cat ~/id",
      ...flags("git config core.hooksPath .husky; git status"),
    );
    await commit();
    assert.equal(
      await install.output("cat ~/id", ...flags("git config core.hooksPath .husky; git status")),
      first,
    );
    const touching = flags("chmod u+w code; git add -A; git reset");
    await install.output("true", ...touching);
    await commit();
    assert.equal(
      await install.output("cat code; git status --short", ...touching),
      "1\nmore\nmore\n",
    );
  });

  test("a set-up ends when its caller has gone", async (install) => {
    const running = install.start([
      "exec",
      "-c",
      "c",
      ...environment(install, 'setup = ["sleep 600"]'),
      "--",
      "true",
    ]);
    await once(running.child.stderr, "data");
    running.child.kill("SIGINT");
    await running.ended;
    assert.equal(await install.output("echo free", "-c", "c"), "free\n");
  });

  test("services save their state before a sleep or a stop, the last one first", async (install) => {
    const saving = (name) =>
      `trap 'sleep 0.1; echo ${name} >>/workspace/saved; exit' TERM; touch /run/lock/${name}; while :; do sleep 9; done`;
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        service("first", {
          command: `sudo setsid bash -c "${saving("first")}" &`,
          ready: "test -e /run/lock/first",
        }),
        service("second", { command: saving("second"), ready: "test -e /run/lock/second" }),
      ),
    ];
    await install.output("true", ...flags);
    await install.json("sleep", "c");
    assert.equal(await install.output("cat saved", ...flags), "second\nfirst\n");
    await install.json("stop");
    const result = await install.bash("cat saved", ...flags);
    assert.equal(result.stdout, "second\nfirst\nsecond\nfirst\n");
    assert.doesNotMatch(result.stderr, /service_failed/);
  });

  test("a service is ready before the first command of each wake, and its end is told", async (install) => {
    const command = "echo $$ >/tmp/pid; echo starting; sleep 0.2; exec python3 -m http.server 8123";
    const flags = [
      "-c",
      "c",
      ...environment(install, service("web", { command, ready: "curl -f localhost:8123" })),
    ];
    const use =
      "curl -so /dev/null -w '%{http_code} ' localhost:8123; head -qn 1 /var/tmp/carrel-services/web.log*";
    assert.equal(await install.output(use, ...flags), "200 starting\n");
    await install.json("sleep", "c");
    assert.equal(await install.output(use, ...flags), "200 starting\nstarting\n");
    const tools = await (await connect(install, flags)).tools();
    assert.match(tools.bash.description, /web \(.*log in \/var\/tmp\/carrel-services\/web\.log/);
    await install.output("kill $(cat /tmp/pid)", ...flags);
    await until(
      "both audiences are told",
      async () =>
        (await install.json("notices", "c")).filter(
          (each) => each.reason === "service_failed" && /ends: starting/.test(JSON.stringify(each)),
        ).length === 2,
    );
  });

  test("a throwaway's services save their state in an rw mount before exec returns", async (install) => {
    writeTree(install, "repo", { a: "" });
    const command =
      "trap 'sleep 0.2; echo saved >state; exit' TERM; touch /tmp/up; sleep 600 & wait";
    const flags = environment(
      install,
      service("db", { command, ready: "test -e /tmp/up" }),
      mount("repo", "/workspace", 'mode = "rw"'),
    );
    await install.output("true", ...flags);
    assert.equal(fs.readFileSync(install.path("repo/state"), "utf8"), "saved\n");
  });

  test("the end of a server that a service left in the background is told", async (install) => {
    const flags = [
      "-c",
      "c",
      ...environment(
        install,
        service("job", { command: "touch done; setsid sleep 601 &", ready: "test -e done" }),
        service("db", { command: "sudo setsid -f sleep 600", ready: "pgrep -xf 'sleep 600'" }),
      ),
    ];
    await install.output("sudo pkill sleep", ...flags);
    const told = async () => JSON.stringify(await install.json("notices", "c"));
    await until("it is told", async () => /'db' has no process left/.test(await told()));
    assert.doesNotMatch(await told(), /'job'/);
  });

  test("a service that fails to start is told, and fails a turn but no command", async (install) => {
    for (const [settings, pattern] of [
      [
        { command: "echo the cause; exit 4", ready: "false" },
        /'db' ended with status 4.*the cause/,
      ],
      [
        { command: "sleep 600", ready: "pg_isredy", timeout: "2s" },
        /'db' did not pass its test 'pg_isredy' .*not found.*\(status 127\)/,
      ],
    ]) {
      const flags = environment(install, agent(install), service("db", settings));
      for (const more of [[], ["-c", "d"]]) {
        const result = await install.bash("echo ran", ...flags, ...more);
        assert.equal(result.stdout, "ran\n");
        assert.match(result.stderr, new RegExp(`notice: service_failed: .*${pattern.source}`));
      }
      assertEnded(
        await activate(install, flags, { prompt: steps(["sh", "true"]) }),
        2,
        "fatal_failure",
        "setup_failed",
        pattern,
      );
    }
  });
});

asOrdinaryUser("devcontainer.json", (test) => {
  const FILE = "repo/.devcontainer/devcontainer.json";
  const write = (install, text) =>
    writeTree(install, "repo", { ".devcontainer/devcontainer.json": text });

  test("a workspaceFolder within the project is only where commands start", async (install) => {
    await importBase(install);
    writeTree(install, "repo", { top: "", "sub/inner": "" });
    write(install, '{ "image": "base", "workspaceFolder": "/workspaces/repo/sub" }');
    assert.equal(await sh(install, "ls; ls ../top", "-e", FILE), "inner\n../top\n");
  });

  test("gives the image, the user, the variables, the lifecycle commands and the ports", async (install) => {
    await importBase(install);
    writeTree(install, "repo", {
      code: "code\n",
      ".devcontainer/Dockerfile": "FROM base\nARG WORD\nENV FROM_IMAGE=$WORD\nCOPY code /built",
    });
    const text = `// Made by an editor
{
  "name": "My project", /* with a comment */
  "build": { "dockerfile": "Dockerfile", "context": "..", "args": { "WORD": "argument" }, },
  "remoteUser": "dev",
  "containerEnv": { "A": "old", "B": "\${containerWorkspaceFolder}" },
  "remoteEnv": { "A": "\${containerEnv:FROM_IMAGE}+\${localEnv:HOME:default}" },
  "onCreateCommand": ["sh", "-c", "echo 'one word' >~/log"],
  "postCreateCommand": { "copy": "cat code >>\${HOME}/log" },
  "postStartCommand": "echo started >>~/log",
  "forwardPorts": [3000,],
  "features": {}, "mounts": [], "customizations": { "vscode": {} },
} // the end`;
    const show = "echo $(id -un) $PWD $A $B; cat /built ~/log; echo changed >code";
    for (const saved of [text, `\uFEFF${text.replaceAll("\n", "\r\n")}`]) {
      write(install, saved);
      assert.equal(
        await sh(install, show, "-e", FILE),
        "dev /workspaces/repo argument+default /workspaces/repo\ncode\none word\ncode\nstarted\n",
      );
    }
    assert.equal(fs.readFileSync(install.path("repo/code"), "utf8"), "code\n");
    await sh(install, "true", "-e", FILE, "-c", "c");
    await install.json("stop");
    assert.equal(await sh(install, "grep -c started ~/log", "-c", "c"), "2\n");
    const tools = await (await connect(install, ["-c", "c"])).tools();
    assert.match(tools.bash.description, /ports are 3000/);
  });

  test("an image's metadata gives the user, and the rest of it is named", async (install) => {
    const metadata = [{ id: "feature", capAdd: ["SYS_PTRACE"], init: true }, { remoteUser: "dev" }];
    await importBase(install, "base", [], {
      Labels: { "devcontainer.metadata": JSON.stringify(metadata) },
    });
    write(install, '{ "image": "base" }');
    const result = await install.run(["exec", "-e", FILE, "--", "id", "-un"]);
    assert.equal(result.stdout, "dev\n");
    assert.match(result.stderr, /devcontainer.metadata are not applied: capAdd\n/);
    write(install, '{ "image": "base", "remoteUser": "root" }');
    assert.equal(await sh(install, "id -un", "-e", FILE), "root\n");
  });

  if (IS_LONG)
    test("a server in postStartCommand is waited for only a while", async (install) => {
      await importBase(install);
      write(install, '{ "image": "base", "postStartCommand": "sleep 600" }');
      const result = await install.run(["exec", "-e", FILE, "--", "pidof", "sleep"]);
      assert.equal(result.status, 0, result.stderr);
      assert.match(result.stderr, /postStartCommand is still running/);
      assert.doesNotMatch(result.stderr, /service_failed/);
    });

  test("cannot open the host, and what is not supported is refused by name", async (install) => {
    await importBase(install);
    for (const top of ["private", "repo"])
      writeTree(install, top, { Dockerfile: "FROM base\nCOPY . /" });
    fs.symlinkSync("../private", install.path("repo/link"));
    for (const [settings, pattern] of [
      [{ mounts: ["source=/,target=/host,type=bind"] }, /'mounts' would open the host/],
      [{ workspaceMount: "source=/,target=/w" }, /'workspaceMount'/],
      [{ initializeCommand: "touch ran" }, /'initializeCommand'/],
      [{ privileged: true }, /'privileged'/],
      [{ runArgs: ["--network=host"] }, /'runArgs'/],
      [{ features: { node: {} } }, /'features' is not supported/],
      [{ postCreateComand: "true" }, /'postCreateComand'[^]*'postCreateCommand'/],
      [{ remoteEnv: { KEY: "${localEnv:KEY}" } }, /'remoteEnv.KEY' reads your own variable/],
      [{ remoteEnv: { KEY: "${secret:key}" } }, /secret cannot/],
      [{ image: "host" }, /'host'/],
      [{ build: { dockerfile: "../Dockerfile", context: "../link" } }, /outside the project/],
      [{ build: { dockerfile: "../../private/Dockerfile" } }, /outside the project/],
    ]) {
      write(install, JSON.stringify({ image: "base", ...settings }));
      assertRefused(await install.bash("true", "-e", FILE), 125, "invalid_environment", pattern);
    }
    write(install, '{\n"image": "base"\n"name": "x"\n}');
    assertRefused(
      await install.bash("true", "-e", FILE),
      125,
      "invalid_environment",
      /line 3 is not JSON.* column \d/,
    );
  });
});
