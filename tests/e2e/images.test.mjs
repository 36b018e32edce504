import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { gzipSync } from "node:zlib";

import {
  altered,
  asOneUser,
  BASE,
  BUSYBOX,
  digestOf,
  END,
  file,
  folder,
  hardLink,
  draftsAreGone,
  holdings,
  importImage,
  Layout,
  layoutOf,
  link,
  on,
  onHost,
  packWith,
  rootOf,
  sh,
  storedLayers,
  tar,
  versionOf,
} from "./support/images.mjs";
import { asEachUser, assertRefused, cannotRun, SELF, testAs, until } from "./support/install.mjs";
import { startRegistry } from "./support/registry.mjs";
import { connect } from "./support/mcp.mjs";
import { assertError, serve } from "./support/server.mjs";

// Carrel's sudo and the user's own installs come before an image's PATH.
const PATH_START = "/run/carrel/sudo:/home/user/.local/bin:/home/user/.cargo/bin:/home/user/go/bin";

const lines = (text) => text.trimEnd().split("\n");
const names = async (install) => (await install.json("image", "ls")).map(({ name }) => name);
const reasons = (notices) => notices.map(({ reason }) => reason);

/** Imports these layers on top of BASE, and returns the flags that choose the image. */
async function stacked(install, name, ...layers) {
  await importImage(install, name, layoutOf([BASE, ...layers]).tar());
  return on(install, name);
}

/** Starts a daemon whose scratch folder holds nothing but drafts, and gives it one image. */
async function withOneImage(install) {
  install.env.CARREL_POOL = "0";
  await importImage(install, "app", rootOf("old"));
  await draftsAreGone(install);
  return holdings(install);
}

const draftHas = (install, name) =>
  until(`${name} is unpacked`, () =>
    install
      .stored("scratch")
      .some((draft) =>
        fs.existsSync(`${install.home}/sandboxes/scratch/${draft}/unpacked/${name}`),
      ),
  );

asOneUser("importing an image", (test) => {
  test("a root file system may be compressed, and come from a file or a stream", async (install) => {
    const ways = {
      plain: "carrel image import root.tar plain",
      gzip: "gzip -1k root.tar; carrel image import root.tar.gz gzip",
      zstd: "zstd -q root.tar; carrel image import root.tar.zst zstd",
      xz: "xz -0k root.tar; carrel image import root.tar.xz xz",
      stdin: "carrel image import - stdin <root.tar",
      pipe: "gzip -1 <root.tar | carrel image import - pipe",
      fifo: "carrel image import <(cat root.tar) fifo",
    };
    for (const [name, script] of Object.entries(ways)) {
      install.write("root.tar", rootOf(name));
      assert.equal(await onHost(install, script), `${digestOf(rootOf(name))}\n`, name);
      assert.equal(await versionOf(install, name), name);
    }
    assert.deepEqual(await names(install), ["host", ...Object.keys(ways).sort()]);
  });

  test("docker save and OCI layouts keep their Env, and share layers", async (install) => {
    const layout = layoutOf([BASE, tar(file("version", "one"))], {
      Env: ["PATH=/opt/bin:/bin", "ODD=a=b c", "MINE=image"],
    });
    layout.writeTo(install, "layout");
    await onHost(
      install,
      `skopeo --insecure-policy copy -q oci:layout docker-archive:saved.tar:app:1
       tar -C layout -czf layout.tgz .`,
    );
    const stored = [];
    for (const source of ["saved.tar", "layout.tgz", "layout"]) {
      await install.json("image", "import", source, "app");
      const said = await sh(
        install,
        'echo "$PATH,$ODD,$MINE"; cat /version',
        ...on(install, "app"),
      );
      assert.equal(said, `${PATH_START}:/opt/bin:/bin:/run/carrel/bin,a=b c,image\none`, source);
      stored.push(storedLayers(install));
    }
    assert.deepEqual(stored, [stored[0], stored[0], stored[0]]);
    assert.equal(
      await sh(install, "echo $MINE", ...on(install, "app"), "--env", "MINE=call"),
      "call\n",
    );
  });

  test("the name chooses among several images in one archive", async (install) => {
    const layout = new Layout();
    for (const tag of ["a", "b"]) layout.tag(tag, layout.image([rootOf(tag)]));
    const saved = ["a", "b"].map((tag) => {
      const config = JSON.stringify({ rootfs: { diff_ids: [digestOf(rootOf(tag))] } });
      const Config = `${digestOf(config).slice(7)}.json`;
      return {
        entries: [file(Config, config), file(`${tag}/layer.tar`, rootOf(tag))],
        listed: { Config, RepoTags: [`app:${tag}`], Layers: [`${tag}/layer.tar`] },
      };
    });
    const list = file("manifest.json", JSON.stringify(saved.map(({ listed }) => listed)));
    for (const input of [layout.tar(), tar(...saved.map(({ entries }) => entries), list)]) {
      const refused = await install.run(["image", "import", "-", "other"], { input });
      assertRefused(refused, 1, "invalid_request", /several images: .*a, .*b/);
      await importImage(install, "app:b", input);
      assert.equal(await versionOf(install, "app:b"), "b");
      await install.json("image", "rm", "app:b");
    }
  });

  test("a server takes images from the CLI and from PUT, of an admin only", async (install) => {
    const server = await serve(install);
    const { admin } = server;
    install.write("root.tar", rootOf("file"));
    layoutOf([rootOf("folder")]).writeTo(install, "layout");
    for (const [source, name] of [
      ["root.tar", "file"],
      ["layout", "folder"],
    ]) {
      const result = await install.run(["image", "import", source, name], { env: admin.env });
      assert.equal(result.status, 0, result.stderr);
      assert.equal(await versionOf(install, name), name);
    }
    const put = await admin.ok("PUT", "/v1/images/team/app:1", gzipSync(rootOf("put")));
    assert.deepEqual([put.name, put.digest], ["team/app:1", digestOf(rootOf("put"))]);
    assert.equal(await versionOf(install, "team/app:1"), "put");

    const tenant = await server.as("--tenant", "acme");
    assertError(await tenant.call("PUT", "/v1/images/x", tar()), 403, "forbidden");
    assertError(
      await admin.call("PUT", "/v1/images/x", BASE.subarray(0, 9999)),
      400,
      "invalid_request",
      /cut short/,
    );
    assertError(await admin.call("PUT", "/v1/images/x?max_size=1000", BASE), 413, "too_large");
    await admin.ok("DELETE", "/v1/images/team/app:1");
    assert.deepEqual(await names(install), ["host", "file", "folder"]);
  });
});

asEachUser("an image's layers", (test) => {
  test("whiteouts hide what is below them, and nothing else", async (install) => {
    const paths = [
      "file",
      "kept",
      "folder/inner",
      "opaque/old",
      "opaque/deep/old",
      "again/old",
      "to-file/old",
      "to-folder",
    ];
    const lower = tar(paths.map((path) => file(`d/${path}`, "")));
    const upper = tar(
      [
        "opaque/early",
        ".wh.file",
        ".wh.folder",
        ".wh.never",
        "opaque/.wh..wh..opq",
        "opaque/deep/new",
        ".wh.again",
        "again/new",
        "to-file",
      ].map((path) => file(`d/${path}`, "")),
      folder("d/to-folder"),
      file("d/to-folder/new", ""),
    );
    const list = "cd /d; find * ! -type d | sort; ls -A";
    assert.deepEqual(
      lines(await sh(install, list, ...(await stacked(install, "a", lower, upper)))),
      [
        ..."again/new kept opaque/deep/new opaque/early to-file to-folder/new".split(" "),
        ..."again kept opaque to-file to-folder".split(" "),
      ],
    );

    const anew = tar(file("d/new", ""), file(".wh..wh..opq", ""), BUSYBOX);
    const flags = await stacked(install, "b", lower, tar(file("gone", "")), anew);
    assert.equal(await sh(install, "ls -A /d; test ! -e /gone", ...flags), "new\n");
  });

  test("a link that climbs above the root is kept, and stops at the sandbox's root", async (install) => {
    const climbing = tar(file("target", "inside"), link("a/link", "../../../target"));
    const flags = await stacked(install, "app", climbing);
    assert.equal(
      await sh(install, "readlink /a/link; cat /a/link", ...flags),
      "../../../target\ninside",
    );
  });

  test("hard links hold, within a layer and across layers", async (install) => {
    const lower = tar(
      file("d/a", "same"),
      hardLink("d/b", "d/a"),
      file("e/c", "low", { mode: 0o754 }),
    );
    const flags = await stacked(install, "app", lower, tar(hardLink("d/up", "./e/c")));
    const script = "cd /d; test a -ef b; test up -ef /e/c; stat -c '%h %a' a up; cat b up";
    assert.equal(await sh(install, script, ...flags), "2 644\n2 754\nsamelow");
    assert.equal(
      await sh(install, "stat -c %h /e/c", ...(await stacked(install, "low", lower))),
      "1\n",
    );
  });

  test("modes, times and owners hold, and do not hinder removal", async (install) => {
    const flags = await stacked(
      install,
      "app",
      tar(
        folder("m/closed", { mode: 0 }),
        file("m/closed/secret", "secret", { mode: 0 }),
        folder("m/fixed", { mode: 0o555 }),
        file("m/fixed/set-id", "", { mode: 0o6755, uid: 33, gid: 44 }),
        folder("m/sticky", { mode: 0o1777, uid: 1000, gid: 1000 }),
      ),
      tar(file("m/fixed/later", "", { mode: 0o400 })),
    );
    const asRoot = (script) => sh(install, `cd /m; ${script}`, ...flags, "--user", "root");
    assert.deepEqual(lines(await asRoot("stat -c '%a %n' * */*; cat closed/secret")), [
      "0 closed",
      "555 fixed",
      "1777 sticky",
      "0 closed/secret",
      "400 fixed/later",
      "6755 fixed/set-id",
      "secret",
    ]);
    assert.equal(await asRoot("stat -c %Y closed closed/secret"), "1000000000\n".repeat(2));
    if (install.isRoot) {
      assert.equal(
        await asRoot("stat -c %u:%g closed fixed/set-id sticky"),
        "0:0\n33:44\n1000:1000\n",
      );
    }
    await install.json("image", "rm", "app");
    await until(
      "its layers are gone",
      async () => (await install.json("gc")) && storedLayers(install).length === 0,
    );
  });

  test("names keep their exact bytes", async (install) => {
    const given = ["cafe\u0301", "caf\u00e9", "日本語 🙂"].map((name) => Buffer.from(name));
    given.push(Buffer.from("not-utf8-\xff", "latin1"));
    fs.mkdirSync(install.path("tree/n"), { recursive: true });
    for (const name of given)
      fs.writeFileSync(Buffer.concat([Buffer.from(install.path("tree/n/")), name]), "");
    for (const format of ["gnu", "pax"]) {
      await onHost(install, `LC_ALL=C.UTF-8 tar -C tree --format=${format} -cf names.tar .`);
      const flags = await stacked(install, format, fs.readFileSync(install.path("names.tar")));
      const { bytes } = await install.run([
        "exec",
        ...flags,
        "--cwd",
        "/n",
        "--",
        "sh",
        "-c",
        "printf %s *",
      ]);
      assert.deepEqual(bytes, Buffer.concat(given.toSorted(Buffer.compare)), format);
    }
  });

  test("there may be 120 of them", async (install) => {
    const layers = Array.from({ length: 119 }, (_, i) =>
      tar(file(`l/${i}`, "."), file("version", `${i}`)),
    );
    const flags = await stacked(install, "deep", ...layers);
    assert.equal(
      await sh(install, "cat /l/* /version", ...flags, "-c", "c"),
      `${".".repeat(119)}118`,
    );
  });
});

asOneUser("an image with neither bash nor glibc", (test) => {
  test("works through exec, shell, MCP and HTTP", async (install) => {
    const server = await serve(install);
    await importImage(install, "tiny", rootOf("tiny"));
    const flags = [...on(install, "tiny"), "-c", "c"];
    assert.equal(
      await sh(install, "test ! -e /lib; test ! -e /usr; echo $SHELL", ...flags),
      "/bin/sh\n",
    );
    assert.equal((await install.bash("true", ...flags)).status, 127);
    assert.equal(
      (await install.run(["shell", ...flags], { input: "cat /version" })).stdout,
      "tiny",
    );

    const mcp = await connect(install, flags);
    assert.match((await mcp.tools()).bash.description, /\bsh\b/);
    await mcp.bash("mkdir -p 'a b'; cd 'a b'");
    await mcp.call("write_file", { path: "/tmp/note", content: "written\n" });
    assert.equal(
      (await mcp.call("bash", { command: "pwd; cat /tmp/note" })).text,
      "/workspace/a b\nwritten\n",
    );
    assert.equal((await mcp.bash("exit 7")).exit_code, 7);

    await install.json("env", "apply", on(install, "tiny")[1], "--name", "tiny");
    const tenant = await server.as("--tenant", "acme", "--environment", "tiny");
    const path = await tenant.conversation("h", { environment: "tiny" });
    assert.equal((await tenant.exec(path, "cat /version | cat")).stdout, "tiny");
  });
});

asOneUser("an image of an unusual shape", (test) => {
  test("has a SHELL that exists, wherever its bash is", async (install) => {
    const bash = file("usr/local/bin/bash", '#!/bin/sh\nexec sh "$@"\n', { mode: 0o755 });
    const flags = await stacked(install, "app", tar(bash));
    assert.equal(await sh(install, "$SHELL -c 'echo ran'", ...flags), "ran\n");
  });

  test("has a shell, even if its PATH leaves it out", async (install) => {
    await importImage(install, "app", layoutOf([BASE], { Env: ["PATH=/app"] }).tar());
    const result = await install.run(["shell", ...on(install, "app")], { input: "echo $PATH" });
    assert.equal(result.stdout, `${PATH_START}:/app:/run/carrel/bin\n`, result.stderr);
  });

  test("keeps its users when /etc/passwd is a link", async (install) => {
    const users = tar(
      file("store/passwd", "db:x:70:70::/:/bin/sh\n"),
      link("etc/passwd", "/store/passwd"),
    );
    assert.match(
      await sh(install, "cat /etc/passwd", ...(await stacked(install, "app", users))),
      /^db:/m,
    );
  });

  test("shows nothing of a folder that one layer removes and makes again", async (install) => {
    const lower = tar(file("d/old", ""));
    const upper = tar(file("d/.wh.old", ""), file(".wh.d", ""), folder("d"), file("d/new", ""));
    assert.equal(
      await sh(install, "ls -A /d", ...(await stacked(install, "app", lower, upper))),
      "new\n",
    );
  });
});

asOneUser("a conversation's image", (test) => {
  test("stays until a reset, and each newer one is told of once", async (install) => {
    await importImage(install, "app", rootOf("1"));
    const flags = [...on(install, "app"), "-c", "c"];
    const mcp = await connect(install, flags);
    const meet = async () => {
      const user = await install.run(["exec", ...flags, "--json", "--", "cat", "/version"]);
      const both = [JSON.parse(user.stdout), await mcp.bash("cat /version")];
      return both.map(({ stdout, notices }) => [stdout, ...reasons(notices ?? [])].join(" "));
    };
    assert.deepEqual(await meet(), ["1", "1"]);
    for (const version of ["2", "3"]) {
      await importImage(install, "app", rootOf(version));
      assert.deepEqual(await meet(), ["1 stale_image", "1 stale_image"]);
      await importImage(install, "app", rootOf(version));
      assert.deepEqual(await meet(), ["1", "1"]);
    }
    assert.equal((await install.json("show", "c")).image_digest, digestOf(rootOf("1")));
    assert.equal(await versionOf(install, "app"), "3");
    await install.json("reset", "c");
    assert.deepEqual(await meet(), ["3 sandbox_reset", "3 sandbox_reset"]);
  });

  test("survives a restart of the daemon, pinned as it was", async (install) => {
    await importImage(install, "app", rootOf("1"));
    await sh(install, "echo mine >file", ...on(install, "app"), "-c", "c");
    await importImage(install, "app", layoutOf([rootOf("2")], { Env: ["A=b"] }).tar());
    const before = await install.json("image", "ls");
    await install.json("stop");
    assert.equal((await install.json("gc")).layers, 0);
    assert.deepEqual(await install.json("image", "ls"), before);
    assert.equal(await sh(install, "cat file /version", "-c", "c"), "mine\n1");
    assert.equal(await sh(install, "echo $A; cat /version", ...on(install, "app")), "b\n2");
  });

  test("is never replaced by host when it is missing", async (install) => {
    const app = `${await startRegistry(install)}/app`;
    const refused = async (...flags) =>
      assertRefused(await install.bash("echo ran", ...flags), 125, "image_unavailable", /app/);
    await refused(...on(install, app));
    await refused(...on(install, app), "-c", "c");
    assert.deepEqual(await install.json("ls"), []);

    await importImage(install, app, rootOf("1"));
    await sh(install, "true", ...on(install, app), "-c", "c");
    await install.json("image", "rm", app);
    await refused(...on(install, app), "-c", "other");
    await install.json("reset", "c");
    await refused("-c", "c");
  });
});

asEachUser("committing a conversation", (test) => {
  test("on host keeps all but /tmp", async (install) => {
    await install.output(
      "echo work >file; ln file twin; echo home >~/file; touch /tmp/file",
      "-c",
      "c",
    );
    if (install.isRoot)
      await install.output(
        "echo tool >/usr/local/tool; rm /usr/bin/tac",
        "-c",
        "c",
        "--user",
        "root",
      );
    await install.json("image", "commit", "c", "saved");
    await install.output("echo later >file", "-c", "c");
    await install.json("rm", "c");
    await install.json("gc");
    const run = (script) => install.output(script, ...on(install, "saved"));
    assert.equal(
      await run("test file -ef twin && cat file ~/file && ls -A /tmp && touch file"),
      "work\nhome\n",
    );
    if (install.isRoot)
      assert.equal(await run("test ! -e /usr/bin/tac && cat /usr/local/tool"), "tool\n");
    await install.output("test ! -e file -a ! -e /usr/local/tool -a -e /usr/bin/tac");
  });

  test("on an image keeps its Env, and what was deleted stays deleted", async (install) => {
    const files = tar(
      ["usr/file", "usr/kept", "usr/folder/old", "usr/again/old"].map((path) => file(path, "")),
    );
    await importImage(install, "0", layoutOf([BASE, files], { Env: ["A=b"] }).tar());
    const steps = [
      "rm -r file folder again; mkdir again; : >again/new; : >first",
      "rm first; : >second; chmod 0 second",
    ];
    for (const [i, script] of steps.entries()) {
      await sh(install, `cd /usr; ${script}`, ...on(install, `${i}`), "-c", "c", "--user", "root");
      await install.json("image", "commit", "c", `${i + 1}`);
      await install.json("rm", "c");
      await install.json("image", "rm", `${i}`);
    }
    await install.json("gc");
    const said = await sh(
      install,
      "cd /usr; echo $A * */*; stat -c %a second",
      ...on(install, "2"),
    );
    assert.equal(said, "b again kept second again/new\n0\n");
    assertRefused(await install.run(["image", "commit", "c", "x"]), 1, "not_found");
  });
});

asOneUser("image rm and gc", (test) => {
  const assertSpared = async (install) => {
    const before = storedLayers(install);
    assert.equal((await install.json("gc")).images, 0);
    assert.deepEqual(storedLayers(install), before);
    assert.notDeepEqual(before, []);
  };
  // A sandbox that has ended lets go of its image a moment after its caller is answered.
  const assertTaken = async (install) => {
    await until(
      "gc takes it",
      async () => (await install.json("gc")) && storedLayers(install).length === 0,
    );
    assert.deepEqual(await names(install), ["host"]);
  };

  test("a shared layer is stored once, and goes with its last image", async (install) => {
    await stacked(install, "a", tar(file("version", "a")));
    await stacked(install, "b", tar(file("version", "b")));
    const [, a, b] = await install.json("image", "ls");
    assert.equal(a.layers[0], b.layers[0]);
    assert.deepEqual(storedLayers(install), [...a.layers, ...b.layers.slice(1)].sort());
    await install.json("image", "rm", "a");
    assert.deepEqual(storedLayers(install), b.layers.toSorted());
    assert.equal(await versionOf(install, "b"), "b");
    assertRefused(await install.run(["image", "rm", "a"]), 1, "not_found");
    assertRefused(await install.run(["image", "rm", "host"]), 1, "invalid_request", /built-in/);
    await install.json("image", "rm", "b");
    await assertTaken(install);
    await stacked(install, "b", tar(file("version", "b")));
    assert.equal(await versionOf(install, "b"), "b");
  });

  test("spare what a conversation uses, awake or asleep", async (install) => {
    await importImage(install, "app", rootOf("1"));
    await sh(install, "true", ...on(install, "app"), "-c", "c");
    assert.match((await install.run(["image", "rm", "app"])).stderr, /still in use/);
    await assertSpared(install);
    await install.json("sleep", "c");
    await assertSpared(install);
    assert.equal(await sh(install, "cat /version", "-c", "c"), "1");
    await install.json("rm", "c");
    await assertTaken(install);
  });

  test("spare what only a snapshot uses", async (install) => {
    await importImage(install, "app", rootOf("1"));
    await sh(install, "true", ...on(install, "app"), "-c", "c");
    await install.json("snapshot", "create", "c", "s");
    await importImage(install, "app", rootOf("2"));
    await install.json("reset", "c");
    assert.equal(await sh(install, "cat /version", "-c", "c"), "2");
    await assertSpared(install);
    await install.json("snapshot", "restore", "c", "s");
    assert.equal(await sh(install, "cat /version", "-c", "c"), "1");
    await install.json("reset", "c");
    await install.json("snapshot", "rm", "c", "s");
    await install.json("image", "rm", "app");
    await assertTaken(install);
  });

  test("spare what a running throwaway uses", async (install) => {
    await importImage(install, "app", rootOf("1"));
    const running = install.start([
      "exec",
      ...on(install, "app"),
      "--",
      "sh",
      "-c",
      "echo up; read _; cat /version",
    ]);
    await running.printed("up");
    await install.json("image", "rm", "app");
    await assertSpared(install);
    running.child.stdin.end("\n");
    assert.equal((await running.ended).stdout, "up\n1");
    await assertTaken(install);
  });

  test("spare an import that is under way", async (install) => {
    await withOneImage(install);
    const archive = layoutOf([rootOf("old"), tar(file("version", "new"))]).tar();
    const running = install.start(["image", "import", "-", "new"]);
    running.child.stdin.write(archive.subarray(0, -END.length));
    await draftHas(install, "oci-layout");
    await install.json("image", "rm", "app");
    assert.equal((await install.json("gc")).layers_spared, true);
    running.child.stdin.end(END);
    assert.equal((await running.ended).status, 0);
    assert.equal(await versionOf(install, "new"), "new");
  });
});

asEachUser("a bad archive", (test) => {
  /** Each case is `[archive, pattern, code, ...flags]`, and is offered under a name in use. */
  async function assertEachRefused(install, cases) {
    const before = await withOneImage(install);
    for (const [what, [input, pattern, code = "invalid_request", ...flags]] of Object.entries(
      cases,
    )) {
      const result = await install.run(["image", "import", "-", "app", ...flags], { input });
      assert.match(`${what}: ${result.stderr}`, new RegExp(`carrel: ${code}: .*${pattern.source}`));
      assertRefused(result, 1, code);
      assert.deepEqual(await holdings(install), before, what);
    }
    assert.equal(await versionOf(install, "app"), "old");
  }

  test("cannot reach outside the image", async (install) => {
    const outside = install.write("outside", "untouched");
    const out = link("out", install.folder);
    const up = "../../../../..";
    const layered = (...layers) => layoutOf([tar(file("good", "")), ...layers]).tar();
    await assertEachRefused(install, {
      "..": [tar(file(`${up}/escaped`, "")), /'\.\.'/],
      ".. in a later layer": [layered(tar(file(`a/../${up}/escaped`, ""))), /'\.\.'/],
      "a write through a link that climbs": [
        tar(link("up", up), file("up/escaped", "")),
        /through a link/,
      ],
      "a hard link": [tar(hardLink("link", `${up}/outside`)), /'\.\.'/],
      "an absolute hard link": [tar(hardLink("link", outside)), /no file in the image/],
      "a hard link through a link": [
        tar(out, hardLink("link", "out/outside")),
        /no file in the image/,
      ],
      "a write through a link": [tar(out, file("out/escaped", "")), /through a link/],
      "a whiteout through a link": [
        layered(tar(out, file("out/.wh.outside", ""))),
        /through a link/,
      ],
      "a whiteout of ..": [layered(tar(file("a/.wh...", ""))), /names no file/],
    });
    await stacked(
      install,
      "replaces",
      tar(link("name", outside), file("name", "new"), out),
      tar(file("out/escaped", "")),
    );
    assert.equal(fs.readFileSync(outside, "utf8"), "untouched");
    assert.equal(fs.statSync(outside).nlink, 1);
    assert.ok(!fs.existsSync(install.path("escaped")));
  });

  test("is refused if it is damaged, too large or not for this machine", async (install) => {
    const whole = tar(folder("bin"), file("bin/data", randomBytes(300_000)));
    const [gzip, zstd, xz] = ["gzip", "zstd", "xz"].map((program) => packWith(program, whole));
    const bomb = tar(file("zeros", Buffer.alloc(2 << 20)));
    const withBlob = (change) => {
      const layout = layoutOf([whole]);
      const [path, bytes] = [...layout.files].find(([, content]) => content.length > 300_000);
      if (change) layout.files.set(path, change(bytes));
      else layout.files.delete(path);
      return layout.tar();
    };
    const limit = [/limit of 1 MiB/, "too_large", "--max-size", "1MiB"];
    await assertEachRefused(install, {
      "an altered blob": [withBlob((bytes) => altered(bytes, 5)), /has the digest/],
      "a missing blob": [withBlob(), /lacks the file/],
      "a wrong layer digest": [
        layoutOf([whole], { digests: [digestOf("")] }).tar(),
        /once decompressed/,
      ],
      "cut in an entry": [whole.subarray(0, 100_000), /cut short/],
      "cut in a header": [whole.subarray(0, 700), /cut short/],
      "cut between entries": [whole.subarray(0, -END.length), /cut short/],
      "a cut layer": [layoutOf([whole.subarray(0, 100_000)]).tar(), /cut short/],
      "cut in gzip": [gzip.subarray(0, 100_000), /cut short/],
      "cut in gzip's trailer": [gzip.subarray(0, -2), /cut short/],
      "cut in zstd": [zstd.subarray(0, 200_000), /cut short/],
      "cut in zstd's trailer": [zstd.subarray(0, -2), /cut short/],
      "cut in xz's trailer": [xz.subarray(0, -2), /cut short/],
      "gzip's checksum": [altered(gzip, -6), /gzip stream is damaged/],
      "zstd's checksum": [altered(zstd, -1), /damaged/],
      "a large root": [gzipSync(bomb), ...limit],
      "a large layer": [layoutOf([bomb]).tar(), ...limit],
      text: ["not an archive\n".repeat(100), /not a tar/],
      "compressed text": [gzipSync("not an archive\n"), /not a tar/],
      "no bytes": ["", /empty/],
      "no entries": [END, /empty/],
      "another processor": [
        layoutOf([whole], { architecture: "s390x" }).tar(),
        /linux\/s390x/,
        "image_unavailable",
      ],
    });
  });
});

asOneUser("an import that cannot finish", (test) => {
  test("leaves nothing when its client is killed, here or at a server", async (install) => {
    install.env.CARREL_POOL = "0";
    const { admin } = await serve(install);
    const before = await withOneImage(install);
    for (const env of [{}, admin.env]) {
      const client = install.start(["image", "import", "-", "app"], { env });
      client.child.stdin.write(BASE.subarray(0, 1 << 20));
      await draftHas(install, "bin/busybox");
      client.child.kill("SIGKILL");
      await draftsAreGone(install);
      assert.deepEqual(await holdings(install), before);
    }
  });

  testAs(
    SELF.uid === 0 ? SELF : null,
    "says that the disk is full, and loses nothing",
    async (install, t) => {
      fs.mkdirSync(install.home, 0o700);
      const mounted = spawnSync("mount", [
        "-t",
        "tmpfs",
        "-o",
        "size=24m,mode=700",
        "none",
        install.home,
      ]);
      if (mounted.status !== 0) return cannotRun(t, "it needs to mount a tmpfs");
      install.cleanUps.push(() => spawnSync("umount", ["--lazy", install.home]));
      const before = await withOneImage(install);
      const large = tar(file("bin/large", Buffer.alloc(20 << 20)));
      for (const input of [large, layoutOf([BASE, large]).tar()]) {
        const result = await install.run(["image", "import", "-", "app"], { input });
        assertRefused(result, 1, "io_error", /No space left|disk is full/i);
        assert.deepEqual(await holdings(install), before);
      }
      await importImage(install, "small", rootOf("small"));
    },
  );
});
