import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";

import { asOrdinaryUser, assertRefused, until } from "./support/install.mjs";

asOrdinaryUser("conversations", (test) => {
  test("files outlive stop, except those in /tmp, /run and /dev/shm", async (install) => {
    const places = "/workspace /home/user /etc /usr /opt /var/tmp /tmp /run /dev/shm";
    const root = ["-c", "c", "--user", "root"];
    await install.output(
      `for p in ${places}; do touch $p/x; done; rm /etc/hosts; chmod 0 /tmp`,
      ...root,
    );
    await install.run(["stop"]);
    assert.equal((await install.json("show", "c")).state, "asleep");
    assert.equal((await install.json("status")).sandboxes, 0);
    const look = `for p in ${places}; do [ ! -e $p/x ] || printf '%s ' $p; done; [ ! -e /etc/hosts ]`;
    assert.equal(
      await install.output(look, ...root),
      "/workspace /home/user /etc /usr /opt /var/tmp ",
    );
    assert.equal(await install.output("stat -c %a /tmp", "-c", "c"), "1777\n");
  });

  test("ls, show and rm, with ids that are only text", async (install) => {
    const ids = ["'; DROP TABLE conversations; --", "-n", "../../escape", "€".repeat(66)];
    for (const id of ids) await install.output("echo mine >file", `--conversation=${id}`);
    const listed = await install.json("ls");
    assert.deepEqual(
      listed.map(({ id }) => id),
      ids,
    );
    const { created, last_active, bytes, ...first } = listed[0];
    assert.ok(bytes > 0);
    assert.ok(last_active >= created);
    assert.ok(Math.abs(Date.parse(created) - Date.now()) < 3_600_000);
    assert.deepEqual(first, {
      id: ids[0],
      environment: "default",
      state: "running",
      generation: 1,
      image: "host",
      node: os.hostname(),
      image_digest: null,
      bundles: [],
      booking: null,
      tenant: "default",
      folder: null,
      last_prompt: null,
      changes: null,
      commits: false,
      other_work: false,
    });
    assert.match(
      (await install.run(["ls"])).stdout,
      /^ID +STATE.*\n(.* running +default .*\n){4}$/,
    );

    assertRefused(await install.run(["rm", ids[0], "nothing"]), 1, "not_found", /'nothing'/);
    assertRefused(await install.run(["show", "nothing"]), 1, "not_found");
    assert.equal((await install.json("status")).sandboxes, 4);
    assert.equal((await install.run(["rm", "--", ...ids])).status, 0);
    assert.deepEqual(await install.json("ls"), []);
    assert.equal(await install.output("ls", "-c", ids[0]), "");
  });

  test("rm ends running commands, tells their callers, and frees the disk", async (install) => {
    install.env.CARREL_POOL = "0";
    const script = "mkdir -p a/b; chmod 0 a/b a; echo up; sleep 600";
    const running = install.start(["exec", "-c", "c", "--", "sh", "-c", script]);
    await running.printed("up");
    await install.json("rm", "c");
    assertRefused(await running.ended, 125, "sandbox_lost", /removed/);
    await install.output("mkdir -p a/b; chmod 0 a");
    await until(
      "the files have gone",
      () => install.stored("disks").length + install.stored("scratch").length === 0,
    );
  });

  test("a conversation stays with its environment, and follows its revisions", async (install) => {
    const file = install.write("env.toml", '\uFEFFname = "shop"\r\n\r\nenv = { MODE = "one" }');
    assert.equal(await install.output("echo $MODE", "-c", "a", "-e", "env.toml"), "one\n");
    assert.equal(await install.output("echo $MODE", "-c", "b", "-e", "shop"), "one\n");
    install.write("env.toml", 'name = "shop"\nenv.MODE = "two"');
    assert.equal(await install.output("echo $MODE", "-c", "a"), "one\n");
    assert.equal(await install.output("echo $MODE", "-c", "a", "-e", file), "two\n");
    await install.run(["stop"]);
    fs.rmSync(file);
    assert.equal(await install.output("echo $MODE", "-c", "b"), "two\n");

    for (const other of [install.write("other.toml", ""), "default"]) {
      assertRefused(
        await install.bash("true", "-c", "a", "-e", other),
        125,
        "environment_mismatch",
        /'shop'/,
      );
    }
    install.write("carrel.toml", 'env.MODE = "found by itself"');
    assert.equal(await install.output("echo $MODE"), "\n");
    install.write("shop", 'name = "shop"\nenv.MODE = "planted"');
    install.env.CARREL_ENV = "shop";
    assert.equal(await install.output("echo $MODE"), "two\n");
  });

  test("missing files never pass for an empty workspace, nor are stray ones deleted", async (install) => {
    install.env.CARREL_POOL = "0";
    await install.output("echo precious >file", "-c", "c");
    await install.run(["stop"]);
    const disk = `${install.home}/sandboxes/disks/${install.stored("disks")[0]}`;
    fs.renameSync(disk, `${disk}-moved`);
    assertRefused(await install.bash("true", "-c", "c"), 125, "not_found", /files are missing/);
    await install.run(["stop"]);
    fs.renameSync(`${disk}-moved`, disk);
    assert.equal(await install.output("cat file", "-c", "c"), "precious\n");
  });
});

asOrdinaryUser("cp", (test) => {
  test("a tree goes in and comes out the same", async (install) => {
    const result = await install.host(String.raw`set -e
      mkdir -p tree/empty tree/deep/er && cd tree
      : >zero; head -c 5000000 /dev/urandom >deep/er/large; echo x >$'odd \n\377 name'
      printf '#!/bin/sh\necho ran' >run; chmod 750 run; touch -d 2001-02-03 run
      ln -s /etc/passwd link; ln -s nowhere dangling; chmod 555 deep; cd ..
      carrel cp tree c:/workspace
      carrel cp -r tree c:/workspace
      carrel exec -c c -- sh -c 'tree/run; stat -c %U tree/zero'
      carrel cp c:/workspace/tree back
      list() { (cd $1; find . -printf '%p %y %m %l\n' -type f -printf '%T@ %s\n' | LC_ALL=C sort); }
      diff <(list tree) <(list back) && diff -r --no-dereference tree back`);
    assert.deepEqual([result.status, result.stdout, result.stderr], [0, "ran\nuser\n", ""]);
  });

  test("places things as cp -r does", async (install) => {
    const result = await install.host(`set -e
      mkdir src; echo 1 >src/a; : >zero
      carrel cp zero c:/workspace/renamed
      carrel cp zero c:/workspace/new/folder/
      carrel cp src c:/workspace/copy
      carrel cp src c:/workspace/copy
      carrel cp src/. c:/workspace
      echo old >renamed; chmod 600 renamed; carrel cp c:/workspace/renamed .
      carrel exec -c c -- find . -type f | LC_ALL=C sort | xargs; stat -c "%s %a" renamed`);
    assert.equal(result.stdout, "./a ./copy/a ./copy/src/a ./new/folder/zero ./renamed\n0 600\n");
  });

  test("what was not copied is said", async (install) => {
    await install.host("mkdir src; echo 1 >src/a; mkfifo src/fifo; echo 2 >src/z; echo old >kept");
    assertRefused(
      await install.run(["cp", "src", "c:/workspace"]),
      1,
      "invalid_request",
      /fifo.*everything else/s,
    );
    assert.equal(await install.output("cat src/*; mkfifo src/pipe", "-c", "c"), "1\n2\n");
    assertRefused(
      await install.run(["cp", "c:/workspace/src", "out"]),
      1,
      "invalid_request",
      /pipe/,
    );
    assert.deepEqual(fs.readdirSync(install.path("out")), ["a", "z"]);
    assertRefused(await install.run(["cp", "c:/nothing", "kept"]), 1, "not_found");
    assertRefused(await install.run(["cp", "c:/workspace/src", "kept"]), 1, "invalid_request");
    assert.equal(fs.readFileSync(install.path("kept"), "utf8"), "old\n");
    const large = install.write("large", Buffer.alloc(5e6));
    assertRefused(await install.run(["cp", large, "c:/usr/bin/"]), 1, "forbidden");
    assertRefused(await install.run(["cp", "kept", "other"]), 2, "invalid_request", /ID:\/path/);
  });
});
