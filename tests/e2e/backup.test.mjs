// `carrel backup` and `carrel restore`, on a running install.
import assert from "node:assert/strict";
import fs from "node:fs";

import { push, versioned } from "./support/bundles.mjs";
import { on, onHost } from "./support/images.mjs";
import { asEachUser, assertRefused, until } from "./support/install.mjs";
import { carrel, changes, inSandbox, makeRepository } from "./support/review.mjs";

const LISTING = `find . -printf '%p %y %m %U %n\\n' | sort; find . -type f -exec cksum {} + | sort`;

asEachUser("a backup", (test) => {
  test("keeps what tar loses, in running and sleeping conversations and their copies", async (install) => {
    await install.output("mkdir again; echo old >again/old; echo gone >gone", "-c", "base");
    await carrel(install, "image", "commit", "base", "made");
    const script = `rm -r again gone; mkdir again; echo new >again/new; ln again/new twin
      mkfifo pipe; echo odd >$'\\xff'; truncate -s 20M sparse; mkdir shut; touch shut/x; chmod 500 shut`;
    await install.output(script, "-c", "asleep", ...on(install, "made"));
    await carrel(install, "sleep", "asleep");
    await carrel(install, "snapshot", "create", "asleep", "s");
    await carrel(install, "fork", "asleep", "running");
    await install.output("echo more >more; sleep 600 &", "-c", "running");
    await makeRepository(install);
    await inSandbox(install, "rm -r src; echo more >>a", "review");
    await push(install, versioned("app", "one"));
    await install.run(["secret", "set", "key"], { input: "a-secret-value" });
    const look = async () => [
      await install.output(LISTING, "-c", "running"),
      await changes(install, "review"),
      await install.json("secret", "ls"),
      await install.json("bundle", "ls"),
    ];
    const before = await look();

    await carrel(install, "backup", "saved.tar.zst");
    assert.equal(fs.statSync(install.path("saved.tar.zst")).mode & 0o777, 0o600);
    assert.equal(await install.output("pgrep -c sleep", "-c", "running"), "1\n");
    const asleep = await install.output(LISTING, "-c", "asleep");
    await carrel(install, "rm", "--force", "running", "review");
    await install.output("echo later >later", "-c", "asleep");

    const { stdout } = await carrel(install, "restore", "saved.tar.zst");
    const earlier = / is in '(.*?)'/.exec(stdout)[1];
    assert.ok(fs.existsSync(`${earlier}/carrel.db`));
    assert.ok((await install.json("df")).some(({ kind }) => kind === "replaced"));
    await onHost(install, stdout.split("To delete it: ")[1]);
    assert.equal(fs.existsSync(earlier), false);
    assert.match(await onHost(install, "cat home/sandboxes/disks/*/owner"), /"snapshot":"s"/);
    assert.match(
      (await install.bash("true", "-c", "running")).stderr,
      /sandbox_reset: .*back to a backup/,
    );
    assert.deepEqual(await look(), before);
    assert.equal(await install.output(LISTING, "-c", "asleep"), asleep);
    await carrel(install, "snapshot", "restore", "asleep", "s");
    assert.equal(await install.output(LISTING, "-c", "asleep"), asleep);
  });

  test("does not bring back a token that was revoked since", async (install) => {
    const [revoked, kept] = [
      await install.json("token", "create"),
      await install.json("token", "create"),
    ];
    await carrel(install, "backup", "saved");
    await carrel(install, "token", "revoke", revoked.id);
    const { stdout } = await carrel(install, "restore", "saved");
    await onHost(install, stdout.split("To delete it: ")[1]);
    const states = Object.fromEntries(
      (await install.json("token", "ls")).map(({ id, state }) => [id, state]),
    );
    assert.deepEqual(states, { [revoked.id]: "revoked", [kept.id]: "active" });
  });

  test("is whole while conversations come and go", async (install) => {
    const ids = [..."abcdefgh"];
    for (const id of ids) await install.output(`echo ${id} >file`, "-c", id);
    const removeAll = async () => {
      for (const id of ids.toReversed()) await carrel(install, "rm", id);
    };
    const [{ stderr }] = await Promise.all([carrel(install, "backup", "saved"), removeAll()]);
    assert.equal(stderr, "");
    const isOwned = (disk) => fs.existsSync(install.path(`home/sandboxes/disks/${disk}/owner`));
    await until("the removed disks have gone", () => !install.stored("disks").some(isOwned));
    await carrel(install, "restore", "saved");
    for (const { id } of await install.json("ls"))
      assert.equal(await install.output("cat file", "-c", id), `${id}\n`);
  });

  test("that is damaged, cut short or none at all is refused, and nothing changes", async (install) => {
    await install.output("head -c 3M /dev/urandom >file; sleep 600 &", "-c", "c");
    await carrel(install, "backup", "saved");
    await onHost(
      install,
      "head -c 2M saved >cut; touch empty; echo text >text; tar -cf other text",
    );
    await onHost(
      install,
      "zstd -qt saved; cp saved flipped; printf damage | dd of=flipped bs=1 seek=2M conv=notrunc status=none",
    );
    const before = fs.readdirSync(install.path("home/sandboxes"));
    for (const file of ["flipped", "cut", "empty", "text", "other"])
      assertRefused(
        await install.run(["restore", file]),
        1,
        "invalid_request",
        /nothing was changed/,
      );
    assertRefused(await install.run(["backup", "."]), 1, "invalid_request", /plain file/);
    assert.deepEqual(fs.readdirSync(install.path("home/sandboxes")), before);
    assert.equal(fs.existsSync(install.path("home/restoring")), false);
    assert.equal(await install.output("pgrep -c sleep", "-c", "c"), "1\n");
  });

  test("or a restore that is interrupted leaves no file", async (install) => {
    await install.output("head -c 100M /dev/urandom >file", "-c", "c");
    await onHost(install, "mkdir out");
    const running = install.start(["backup", "out/saved"]);
    await until("it has begun", () => fs.readdirSync(install.path("out")).length > 0);
    running.child.kill("SIGINT");
    assert.equal((await running.ended).status, 130);
    assert.deepEqual(fs.readdirSync(install.path("out")), []);

    await carrel(install, "backup", "out/saved");
    const restoring = install.start(["restore", "out/saved"]);
    const isUnpacking = () => fs.existsSync(install.path("home/restoring"));
    await until("it unpacks", isUnpacking);
    restoring.child.kill("SIGINT");
    await restoring.ended;
    await until("the unpacked copy has gone", () => !isUnpacking());
  });

  test("is not the only record of whose a disk is", async (install) => {
    await install.output("touch file", "-c", 'a "b"');
    await carrel(install, "snapshot", "create", 'a "b"', "s");
    await carrel(install, "stop");
    const owners = await onHost(install, "cat home/sandboxes/disks/*/owner | sort");
    assert.deepEqual(
      owners
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .sort((one) => (one.snapshot ? -1 : 1)),
      ["s", null].map((snapshot) => ({ tenant: "default", conversation: 'a "b"', snapshot })),
    );
  });
});
