import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";

import { mount } from "../e2e/support/boundary.mjs";
import { environment } from "../e2e/support/bundles.mjs";
import { until } from "../e2e/support/install.mjs";
import { output, withCurrentSdk, withEachSdk } from "./support/sdk.mjs";

const formOf = (content, name) => {
  const body = new FormData();
  body.append("file", new Blob([content]), name);
  return { method: "POST", body };
};

withEachSdk("files", (test) => {
  test("what is written in each way is read back in each way", async (rig) => {
    const sandbox = await rig.create();
    const { files } = sandbox;
    const bytes = randomBytes(700_000);
    const ways = {
      form: [bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length)],
      blob: [new Blob([bytes])],
      raw: [new Blob([bytes]), { useOctetStream: true }],
      gzip: [new Blob([bytes]), { gzip: true }],
      stream: [new Blob([bytes]).stream()],
    };
    for (const [name, given] of Object.entries(ways)) {
      const written = await files.write(`deep/er/${name}`, ...given);
      assert.deepEqual(
        [written.name, written.type, written.path],
        [name, "file", `/home/user/deep/er/${name}`],
      );
      assert.ok(bytes.equals(await files.read(written.path, { format: "bytes" })), name);
    }
    const path = "~/deep/er/form";
    assert.ok(
      bytes.equals(
        Buffer.from(await (await files.read(path, { format: "blob", gzip: true })).arrayBuffer()),
      ),
    );
    assert.ok(
      bytes.equals(
        Buffer.from(await new Response(await files.read(path, { format: "stream" })).arrayBuffer()),
      ),
    );

    const names = ["empty", "sub/ü 日本", 'a"b;c=d', "back\\slash", "100%", "$(x)\n-y"];
    const many = names.map((name, i) => ({ path: name, data: "é\r\n--".repeat(i) }));
    assert.deepEqual(
      (await files.writeFiles(many)).map((each) => each.path),
      names.map((name) => `/home/user/${name}`),
    );
    for (const each of many) assert.equal(await files.read(each.path), each.data);
    const crowd = Array.from({ length: 1500 }, (_, i) => ({ path: `crowd/${i}`, data: `${i}` }));
    assert.equal((await files.write(crowd)).length, 1500);
    assert.equal(await output(sandbox, "ls -A crowd | wc -l; cat crowd/1499"), "1500\n1499");
  });

  test("the user decides the owner and the home, and no mode is in the way", async (rig) => {
    const sandbox = await rig.create();
    await sandbox.files.write("/app/main.py", "one");
    await sandbox.commands.run("echo two >>/app/main.py; touch /app/more; chmod 0 /app/main.py");
    assert.equal(await sandbox.files.read("/app/main.py"), "onetwo\n");
    assert.equal((await sandbox.files.getInfo("/app")).owner, "user");
    assert.equal((await sandbox.files.write("own", "x", { user: "root" })).path, "/root/own");
    assert.equal((await sandbox.files.getInfo("own", { user: "root" })).owner, "root");
    await rig.refused(sandbox.files.read("x", { user: "ghost" }), "AuthenticationError", /ghost/);
  });

  test("files are described, listed, moved and removed", async (rig) => {
    const sandbox = await rig.create();
    const { files } = sandbox;
    assert.deepEqual([await files.makeDir("top/b/c"), await files.makeDir("top/b")], [true, false]);
    await files.write("top/a", "hello", { metadata: { Kind: "greeting" } });
    await sandbox.commands.run(
      "cd top; touch -d @1000000000.25 a; ln -s b to-b; ln -s gone broken; mkfifo pipe; touch b/c/d",
    );
    assert.deepEqual(await files.getInfo("top/a"), {
      name: "a",
      type: "file",
      path: "/home/user/top/a",
      size: 5,
      mode: 0o644,
      permissions: "-rw-r--r--",
      owner: "user",
      group: "user",
      modifiedTime: new Date(1000000000250),
      symlinkTarget: undefined,
      metadata: { kind: "greeting" },
    });
    assert.equal((await files.getInfo("top/to-b")).symlinkTarget, "/home/user/top/b");
    const listed = async (depth) =>
      (await files.list("top", { depth })).map(({ path, type }) => `${path.slice(15)} ${type}`);
    const rest = ["broken symlink", "pipe file", `to-b ${rig.isCurrent ? "symlink" : "dir"}`];
    assert.deepEqual(await listed(), ["a file", "b dir", ...rest]);
    assert.deepEqual(await listed(9), ["a file", "b dir", "b/c dir", "b/c/d file", ...rest]);

    const moved = await files.rename("top/a", "new/place");
    assert.deepEqual([moved.path, moved.metadata], ["/home/user/new/place", { kind: "greeting" }]);
    await files.write("new/place", "again");
    assert.equal((await files.getInfo("new/place")).metadata, undefined);
    await files.remove("top");
    await files.remove("top");
    assert.deepEqual(
      await Promise.all(["top", "new/place", "new/place/x"].map((path) => files.exists(path))),
      [false, true, false],
    );

    for (const call of ["read", "getInfo", "list"])
      await rig.refused(files[call]("top"), "FileNotFoundError", /top/);
    await rig.refused(files.rename("top", "other"), "FileNotFoundError");
    await rig.refused(
      files.watchDir("top", () => {}),
      "FileNotFoundError",
    );
    for (const call of [
      () => files.read("new"),
      () => files.write("new", "x"),
      () => files.write("new/place/x", "x"),
      () => files.list("new/place"),
      () => files.makeDir("new/place"),
      () => files.makeDir("new/place/x"),
      () => files.rename("new", "new/inside"),
      () => files.remove(""),
      () => files.remove("/"),
      () => files.read("a\0b"),
      () => files.watchDir("new/place", () => {}),
    ])
      await rig.refused(call(), "InvalidArgumentError");
  });

  test("an upload of several files changes all of them or none", async (rig) => {
    const sandbox = await rig.create();
    await sandbox.files.write("kept", "old");
    for (const last of ["/home", "./kept", "added/", "n".repeat(256)]) {
      const batch = ["kept", "added", last].map((path) => ({ path, data: "new" }));
      await rig.refused(sandbox.files.write(batch), "InvalidArgumentError");
      assert.equal(await output(sandbox, "ls -A; cat kept"), "kept\nold");
    }
    const nested = ["kept", "a", "a/b"].map((path) => ({ path, data: "new" }));
    await rig.refused(sandbox.files.write(nested), "InvalidArgumentError", /is a folder/);
    assert.equal(await output(sandbox, "find -type f; cat kept"), "./kept\nold");
  });

  test("a program that has a file open goes on with the new content", async (rig) => {
    const sandbox = await rig.create();
    const script = "cp /usr/bin/cat own; echo old >log; echo ready; exec ./own >>log";
    const writer = await sandbox.commands.run(script, { background: true, stdin: true });
    await until("it runs", async () => (await output(sandbox, "pgrep -cx own || :")) === "1\n");
    await sandbox.files.write([
      { path: "log", data: "" },
      { path: "own", data: "replaced" },
    ]);
    await writer.sendStdin("later");
    await writer.closeStdin();
    await writer.wait();
    assert.equal(await output(sandbox, "cat log own"), "laterreplaced");
  });

  test("a watcher sees each change, by its own name", async (rig) => {
    const sandbox = await rig.create();
    const watch = async (options) => {
      const seen = [];
      const watcher = { seen, lines: () => seen.map(({ type, name }) => `${type} ${name}`) };
      const onExit = (error) => void (watcher.exit = { error });
      watcher.handle = await sandbox.files.watchDir("w", (event) => void seen.push(event), {
        onExit,
        ...options,
      });
      return watcher;
    };
    await sandbox.files.makeDir("w/old");
    const [flat, deep] = [await watch(), await watch({ recursive: true, includeEntry: true })];
    await sandbox.files.write("w/a", "one");
    await sandbox.files.write("w/a", "two");
    await sandbox.commands.run(
      "cd w; chmod 600 a; mv a b; rm b; : >old/c; mkdir -p new/er; echo x >new/er/d",
    );
    await until(
      "the deepest is seen",
      () => deep.lines().includes("write new/er/d") && flat.lines().includes("create new"),
    );
    const shared = ["create a", "chmod a", "write a", "rename a", "create b", "remove b"];
    assert.deepEqual([...new Set(flat.lines())], [...shared, "create new"]);
    assert.ok(flat.lines().lastIndexOf("write a") > 2);
    assert.deepEqual(
      [...new Set(deep.lines())],
      [
        ...shared,
        "create old/c",
        "create new",
        "create new/er",
        "create new/er/d",
        "write new/er/d",
      ],
    );
    assert.equal(deep.seen.at(-1).entry.path, "/home/user/w/new/er/d");
    assert.equal(flat.seen[0].entry, undefined);

    await flat.handle.stop();
    await sandbox.files.remove("w");
    await until("the other ends", () => deep.exit);
    assert.match(deep.exit.error.message, /is gone/);
    await until(
      "neither has left a process",
      async () => (await output(sandbox, "pgrep -c carrel-guest")) === "1\n",
    );
  });

  test("a signed URL needs nothing else, and gives only what was signed", async (rig) => {
    const [other, sandbox] = [await rig.create(), await rig.create()];
    assert.equal(
      (await fetch(await sandbox.uploadUrl("a b+c"), formOf("one", "ignored"))).status,
      200,
    );
    assert.equal((await fetch(await sandbox.uploadUrl(), formOf("two", "named"))).status, 200);
    assert.deepEqual(
      [await sandbox.files.read("named"), await other.files.exists("named")],
      ["two", false],
    );
    const url = await sandbox.downloadUrl("a b+c", { useSignatureExpiration: 600 });
    assert.equal(await (await fetch(url)).text(), "one");
    assert.equal(
      (await fetch(url, { method: "OPTIONS" })).headers.get("access-control-allow-origin"),
      "*",
    );

    const changed = (name, value) => {
      const copy = new URL(url);
      copy.searchParams[value === undefined ? "delete" : "set"](name, value);
      return copy;
    };
    for (const [request, complaint] of [
      [[changed("path", "named")], "invalid signature"],
      [[changed("username", "root")], "invalid signature"],
      [[changed("signature_expiration", "9999999999")], "invalid signature"],
      [[changed("signature_expiration")], "invalid signature"],
      [[changed("signature", "v1_")], "invalid signature"],
      [[changed("signature")], "missing signature query parameter"],
      [[url, formOf("overwritten", "x")], "invalid signature"],
      [
        [await sandbox.uploadUrl("a b+c", { useSignatureExpiration: -5 }), formOf("late", "x")],
        "signature is already expired",
      ],
    ]) {
      const response = await fetch(...request);
      assert.equal(response.status, 401);
      assert.deepEqual(await response.json(), { code: 401, message: complaint });
    }
    assert.equal(await sandbox.files.read("a b+c"), "one");
    await sandbox.kill();
    assert.equal((await fetch(url)).status, 401);
  });
});

withCurrentSdk("files", (test) => {
  test("a mount's guards hold for file calls and for sudo, and are recorded", async (rig) => {
    const { install } = rig;
    await install.host("mkdir shared; echo open >shared/open; echo secret >shared/.env");
    await environment(
      install,
      "mounted",
      mount(install.path("shared"), "/data", 'hide = [".env"]'),
    );
    const sandbox = await rig.create("mounted");
    assert.equal(await sandbox.files.read("/data/open"), "open\n");
    await rig.refused(sandbox.files.read("/data/.env"), "SandboxError", /^403/);
    await rig.refused(
      sandbox.files.write("/data/open", "x", { user: "root" }),
      "SandboxError",
      /blocked: path \/data\/open/,
    );
    await rig.refused(sandbox.files.remove("/data/open"), "SandboxError", /blocked: path/);
    assert.match(
      (await sandbox.commands.run("sudo touch /data/new; :")).stderr,
      /carrel: blocked: path \/data\/new/,
    );
    assert.deepEqual(fs.readdirSync(install.path("shared")).sort(), [".env", "open"]);
    const denials = await install.json("denials", sandbox.sandboxId);
    assert.deepEqual(denials.map(({ target }) => target).sort(), [
      "/data/.env",
      "/data/new",
      "/data/open",
    ]);
  });

  test("a full disk is the SDK's own error, and the old file stays", async (rig) => {
    const sandbox = await rig.create();
    await sandbox.files.write("/run/lock/file", "old");
    await rig.refused(
      sandbox.files.write("/run/lock/file", new Blob([Buffer.alloc(70 << 20)])),
      "NotEnoughSpaceError",
    );
    assert.equal(await output(sandbox, "cd /run/lock; ls -A; cat file"), "file\nold");
  });

  test("files go through a provider that passes no descriptors", async (rig) => {
    rig.install.env.CARREL_PASS_DESCRIPTORS = "0";
    await rig.restart();
    const { files } = await rig.create();
    const text = randomBytes(1 << 20).toString("hex");
    await files.write([
      { path: "a", data: text },
      { path: "b", data: "b" },
    ]);
    assert.ok((await files.read("a")) === text);
    await rig.refused(
      files.write([
        { path: "c", data: "c" },
        { path: "c", data: "c" },
      ]),
      "InvalidArgumentError",
      /twice/,
    );
    await rig.refused(files.write("/home", text), "InvalidArgumentError", /folder/);
  });
});
