import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { on, onHost } from "./support/images.mjs";
import { asEachUser, assertRefused, ORDINARY, SELF, testAs, until } from "./support/install.mjs";
import { assertError, serve } from "./support/server.mjs";

const ROOT = SELF.uid === 0 ? SELF : null;
const LISTING =
  "find . /etc/passwd /etc/group -printf '%p %y %m %u %n %s %T@ %l\\n' 2>&1 | grep -v ' d ' | sort; find . -type d -printf '%p %m\\n' | sort";

// The two files never differ by more than one step, unless they are copied at different moments.
const COUNTER = `
import itertools, os, threading
def count():
    first, last = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ("a", "z"))
    for n in itertools.count():
        for file in first, last: os.pwrite(file, b"%12d" % n, 0)
threading.Thread(target=count).start()
`;

asEachUser("copies", (test) => {
  test("a fork has the same files in every respect, and shares nothing afterwards", async (install) => {
    await install.output(
      `echo one >file; ln file hard; ln -s /etc/shadow link; mkfifo pipe; truncate -s 4G sparse; echo end >>sparse
       mkdir -p ro/in; touch ro/in/x $'\\xff\\n'; chmod 555 ro/in ro; echo secret >closed; chmod 0 closed
       cp /bin/true suid; chmod 4755 suid; echo scratch >/tmp/x; sleep 600 &`,
      "-c",
      "c",
    );
    await install.output(
      "rm /etc/group; rm -r /var/log; mkdir /var/log",
      "-c",
      "c",
      "--user",
      "root",
    );
    const listing = await install.output(LISTING, "-c", "c");
    assert.equal((await install.json("fork", "c", "copy")).state, "asleep");

    const first = await install.result(LISTING, "-c", "copy");
    assert.equal(first.stdout, listing);
    assert.match(first.notices[0].text, /copy of that of 'c'.*no processes/);
    assert.equal(
      await install.output(
        "ls /tmp; pgrep -c sleep; echo two >file; cat hard; stat -c %b sparse | wc -L",
        "-c",
        "copy",
      ),
      "0\ntwo\n1\n",
    );
    const source = await install.result("cat file /tmp/x; pgrep -c sleep", "-c", "c");
    assert.deepEqual(
      [source.stdout, source.generation, source.notices],
      ["one\nscratch\n1\n", 1, []],
    );

    assertRefused(await install.run(["fork", "c", "copy"]), 1, "conflict", /exists already/);
    assertRefused(await install.run(["fork", "none", "new"]), 1, "not_found");
    await install.json("reset", "c");
    assert.equal((await install.json("fork", "c", "blank")).state, "empty");
    assert.deepEqual(
      (await install.json("notices", "blank", "--audience", "model")).map((n) => n.reason),
      ["sandbox_reset"],
    );
  });

  test("folders of any depth are copied, from a running sandbox and from layers", async (install) => {
    const atBottom = (code, ...flags) => {
      const descent = `import os\nfor _ in range(550): os.makedirs("a-folder", exist_ok=True); os.chdir("a-folder")`;
      return install.output(`python3 -c '${descent}\n${code}'`, ...flags);
    };
    const LIST = "print(sorted(os.listdir()))";
    // Too few descriptors for a copy that held each level open.
    await install.host("ulimit -n 1024; carrel ls");
    await atBottom(`open("one", "w"); open("gone", "w")`, "-c", "c");
    await install.json("snapshot", "create", "c", "s");
    await install.json("fork", "c", "copy");
    await atBottom(`open("two", "w"); os.remove("gone")`, "-c", "copy");
    await install.json("image", "commit", "copy", "deep");
    assert.equal(await atBottom(LIST, ...on(install, "deep")), "['one', 'two']\n");
    await onHost(install, "carrel backup saved.tar.zst");

    await install.json("snapshot", "restore", "c", "s");
    assert.equal(await atBottom(LIST, "-c", "c"), "['gone', 'one']\n");
    await install.json("rm", "c");
    await install.json("sleep", "copy");
    assert.equal(await atBottom(LIST, "-c", "copy"), "['one', 'two']\n");
    assert.doesNotMatch(fs.readFileSync(install.path("home/daemon.log"), "utf8"), /could not/);
  });

  test("a snapshot is of one moment while commands run, and they go on", async (install) => {
    await install.output(
      `head -c 20M /dev/zero >m; python3 -c '${COUNTER}' & until [ -s z ]; do :; done`,
      "-c",
      "c",
    );
    await install.output("(while :; do /bin/true; done) &", "-c", "c", "--user", "root");
    const shell = install.start([
      "exec",
      "-c",
      "c",
      "-t",
      "--",
      "bash",
      "--norc",
      "-ic",
      "echo up; cat; echo status $?",
    ]);
    await shell.printed("up");
    let before = -1;
    for (const name of ["one", "two", "three"]) {
      const [made, meanwhile] = await Promise.all([
        install.json("snapshot", "create", "c", name),
        install.output("echo ran", "-c", "c"),
      ]);
      assert.deepEqual([made.name, meanwhile], [name, "ran\n"]);
      await install.json("fork", "c", name, "--snapshot", name);
      const [first, last] = (await install.output("cat a z", "-c", name))
        .trim()
        .split(/ +/)
        .map(Number);
      assert.ok(
        last > before && [0, 1].includes(first - last),
        `${before}, then ${first} and ${last}`,
      );
      before = last;
    }
    shell.child.stdin.end();
    assert.match((await shell.ended).stdout, /^up\r\nstatus 0\r\n/);
  });

  test("a snapshot outlasts a reset, and restoring it is told", async (install) => {
    await install.output("echo old >file", "-c", "c");
    const name = (await install.run(["snapshot", "create", "c"])).stdout.trim();
    assertRefused(await install.run(["snapshot", "create", "c", name]), 1, "conflict", /already/);
    assertRefused(await install.run(["snapshot", "create", "c", "a/b"]), 1, "invalid_request");
    await install.output("echo new >file; touch later; sleep 600 &", "-c", "c");
    assertRefused(await install.run(["snapshot", "restore", "c", "other"]), 1, "not_found");
    assert.equal((await install.json("show", "c")).state, "running");

    for (const step of [
      () => {},
      () => install.json("reset", "c"),
      () => install.json("gc"),
      () => install.json("stop"),
    ]) {
      await step();
      await install.json("snapshot", "restore", "c", name);
      const result = await install.result("ls; cat file; echo changed >file", "-c", "c");
      assert.deepEqual(
        [result.stdout, result.notices.map((n) => n.reason)],
        ["file\nold\n", ["sandbox_reset"]],
      );
    }
    assert.match(
      (await install.json("notices", "c"))[0].text,
      /put back to the snapshot.*tell the user/,
    );
    await install.json("snapshot", "create", "c", "second");
    await install.json("snapshot", "rm", "c", name);
    assert.deepEqual(
      (await install.json("snapshot", "ls", "c")).map((each) => each.name),
      ["second"],
    );
    await install.json("reset", "c");
    assertRefused(await install.run(["snapshot", "create", "c"]), 1, "conflict", /empty/);
    await install.json("rm", "c");
    await install.json("stop");
    assert.deepEqual([install.stored("disks"), install.stored("scratch")], [[], []]);
  });
});

const limited = (install, size) => [
  "-c",
  "c",
  "-e",
  install.write("disk.toml", size ? `limits.disk = "${size}"` : ""),
];

testAs(
  ORDINARY.uid === 0 ? null : ORDINARY,
  "limits.disk is refused without root, and nothing is made",
  async (install) => {
    assertRefused(
      await install.bash("true", ...limited(install, "1GiB")),
      125,
      "unenforceable",
      /root/,
    );
    assert.deepEqual(await install.json("ls"), []);
  },
);

testAs(ROOT, "a snapshot is restored and forked under limits.disk", async (install) => {
  await install.output("echo old >file", ...limited(install, "32MiB"));
  await install.json("snapshot", "create", "c", "s");
  await install.output("echo new >file", "-c", "c");
  await install.json("snapshot", "restore", "c", "s");
  await install.json("fork", "c", "copy", "--snapshot", "s");
  for (const id of ["c", "copy"]) assert.equal(await install.output("cat file", "-c", id), "old\n");
});

testAs(
  ROOT,
  "limits.disk holds just under and just over, for commands and uploads",
  async (install) => {
    const { admin } = await serve(install);
    const flags = limited(install, "32MiB");
    await install.output("echo old >file; head -c 31M /dev/urandom >big", ...flags);
    for (const path of ["more", "/tmp/more", "/usr/more"]) {
      const result = await install.bash(
        `head -c 2M /dev/zero >${path}; status=$?; rm ${path}; exit $status`,
        ...flags,
        "--user",
        "root",
      );
      assert.deepEqual([result.status, /No space left/.test(result.stderr)], [1, true], path);
    }
    assertError(
      await admin.call("PUT", "/v1/conversations/c/files?path=file", Buffer.alloc(4 << 20)),
      500,
      "io_error",
      /No space/,
    );
    await install.json("fork", "c", "copy");
    await install.json("sleep", "c");
    for (const id of ["c", "copy"]) {
      assert.equal(
        await install.output("ls -A; cat file; head -c 2M /dev/zero 2>&- >more; echo $?", "-c", id),
        "big\nfile\nold\n1\n",
      );
    }
    assert.equal((await install.bash("head -c 33M /dev/zero >big", ...flags.slice(2))).status, 1);
  },
);

testAs(ROOT, "a sandbox that has used up its disk's inodes still wakes", async (install) => {
  await install.output(
    "i=0; while true 2>&- >f$i; do i=$((i + 1)); done",
    ...limited(install, "8MiB"),
  );
  await install.json("sleep", "c");
  await install.output("while true 2>&- >g$((++i)); do :; done", "-c", "c");
  await install.json("sleep", "c");
  assert.equal(await install.output("rm f1*; echo room >file; cat file", "-c", "c"), "room\n");
});

testAs(ROOT, "a changed disk limit keeps the files, and is told or refused", async (install) => {
  const sum = await install.output(
    "head -c 20M /dev/urandom >big; md5sum big",
    ...limited(install),
  );
  for (const [size, fits] of [
    ["32MiB", false],
    ["64MiB", true],
    [null, true],
  ]) {
    const result = await install.result(
      "md5sum big; head -c 30M /dev/zero >more && echo fits; rm more",
      ...limited(install, size),
    );
    assert.equal(result.stdout, sum + (fits ? "fits\n" : ""), size);
    assert.match(result.notices[0].text, /disk limit was changed/);
  }
  assertRefused(
    await install.bash("true", ...limited(install, "8MiB")),
    125,
    "unenforceable",
    /unchanged/,
  );
  const busy = install.start([
    "exec",
    ...limited(install),
    "--",
    "sh",
    "-c",
    "md5sum big; read line",
  ]);
  await busy.printed(sum);
  assertRefused(await install.bash("true", ...limited(install, "64MiB")), 125, "conflict", /busy/);
  busy.child.stdin.end("\n");
  assert.equal((await busy.ended).status, 0);
});

/** Moves the install's home to a file system of 64 MiB, and returns where that is mounted. */
function onSmallDisk(install) {
  const small = install.path("small");
  execFileSync("sh", [
    "-c",
    'truncate -s 76M "$0.img"; mke2fs -qt ext4 -m 0 "$0.img"; mkdir "$0"; mount -o loop "$0.img" "$0"',
    small,
  ]);
  install.cleanUps.push(() =>
    until("it is unmounted", async () => (await install.host(`umount ${small}`)).status === 0),
  );
  install.env.CARREL_HOME = `${small}/home`;
  return small;
}

testAs(
  ROOT,
  "a limited disk has its space while it runs, and gives back the rest when it sleeps",
  async (install) => {
    const small = onSmallDisk(install);
    const free = () => fs.statfsSync(small).bavail * fs.statfsSync(small).bsize;
    assertRefused(
      await install.bash("true", ...limited(install, "1GiB")),
      125,
      "io_error",
      /set aside/,
    );
    await install.output("true", ...limited(install, "8MiB"));
    await install.host(`cat /dev/zero >${small}/filler`);
    const sum = await install.output(
      "head -c 7M /dev/urandom >big; md5sum big; sync big",
      "-c",
      "c",
    );
    await install.host(`rm ${small}/filler`);
    const running = free();
    await install.json("sleep", "c");
    await until("the space is back", () => free() > running + (24 << 20));
    assert.equal(await install.output("md5sum big", "-c", "c"), sum);
  },
);

testAs(ROOT, "a full disk is a clear error that loses nothing stored", async (install) => {
  const small = onSmallDisk(install);
  const sum = await install.output("head -c 30M /dev/urandom >big; md5sum big", "-c", "c");
  for (const args of [
    ["snapshot", "create", "c"],
    ["fork", "c", "copy"],
    ["image", "commit", "c", "made"],
  ]) {
    assertRefused(await install.run(args), 1, "io_error", /No space left.*\n.*free some space/);
    await until("the draft has gone", () =>
      install.stored("scratch").every((name) => !name.startsWith("draft")),
    );
  }
  assert.deepEqual(
    [
      await install.json("snapshot", "ls", "c"),
      (await install.json("ls")).length,
      install.stored("layers"),
    ],
    [[], 1, []],
  );
  assert.equal(await install.output("md5sum big", "-c", "c"), sum);

  // Without the room that the daemon keeps for this, a reset cannot be recorded.
  await install.host(`rm ${install.home}/carrel.db-spare`);
  await install.host(`cat /dev/zero >${small}/filler; cat /dev/zero >>${small}/filler`);
  for (
    let attempt = 0;
    attempt < 400 && (await install.run(["token", "create"])).status === 0;
    attempt++
  );
  assertRefused(await install.run(["reset", "c"]), 1, "io_error", /full/);
  await install.host(`rm ${small}/filler`);
  const after = await install.result("md5sum big", "-c", "c");
  assert.deepEqual(
    [after.stdout, after.notices.map((notice) => notice.reason)],
    [sum, ["sandbox_restarted"]],
  );
});
