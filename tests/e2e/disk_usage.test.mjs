// `carrel df`, `carrel prune`, and what keeps files from being deleted or lost by accident.
import assert from "node:assert/strict";
import fs from "node:fs";

import { onHost } from "./support/images.mjs";
import { asEachUser, assertRefused } from "./support/install.mjs";
import { carrel, inSandbox, makeFolder } from "./support/review.mjs";

const states = async (install) =>
  (await install.json("ls")).map(({ id, state }) => `${id} ${state}`);
const ids = (items) => items.map(({ conversation }) => conversation);

asEachUser("the state folder", (test) => {
  test("df counts each file once, the largest owner first", async (install) => {
    const fill = (size) => `mkdir d; head -c ${size} /dev/urandom >d/a; ln d/a b; chmod 0 d`;
    await install.output(fill("8M"), "-c", "large");
    await install.output(fill("4M"), "-c", "forked");
    await carrel(install, "sleep", "forked");
    await carrel(install, "fork", "forked", "copy");
    const items = (await install.json("df")).filter(
      ({ kind, bytes }) => kind !== "other" && bytes >> 20,
    );
    assert.deepEqual(
      items.map(({ kind, conversation, bytes }) => [kind, conversation, bytes >> 20]),
      [
        ["files", "large", 8],
        ["shared", null, 4],
      ],
    );
    assert.match((await carrel(install, "df")).stdout, /^8.*MiB +files +default +large /m);
  });

  test("prune lists first, and spares what is busy or has changes to review", async (install) => {
    await makeFolder(install, ":");
    await inSandbox(install, "touch new", "changed");
    await install.output("touch file", "-c", "idle");
    const busy = install.start(["exec", "-c", "busy", "--", "sh", "-c", "echo up; read line"]);
    await busy.printed("up");
    assert.deepEqual((await install.json("prune", "--idle", "1h", "--yes")).pruned, []);
    assert.match(
      (await carrel(install, "prune", "--idle", "1ms")).stderr,
      /nothing was deleted; add --yes/,
    );
    assert.equal(await install.output("ls", "-c", "idle"), "file\n");

    const { deleted, pruned, kept } = await install.json("prune", "--idle", "1ms", "--yes");
    assert.deepEqual([deleted, ids(pruned), ids(kept)], [true, ["idle"], ["changed"]]);
    assert.deepEqual(await states(install), ["busy running", "changed asleep", "idle empty"]);
    assert.match((await install.bash("true", "-c", "idle")).stderr, /sandbox_reset: .*pruned/);
    busy.child.stdin.end("\n");
    await busy.ended;
    for (const flags of [[], ["--idle", "30"]])
      assertRefused(await install.run(["prune", ...flags, "--yes"]), 2, "invalid_request", /unit/);
  });

  test("a conversation from weeks ago keeps its files, whatever the default was then", async (install) => {
    await install.output("echo kept >file", "-c", "c");
    await carrel(install, "stop");
    const update = "UPDATE conversations SET last_active_ms = 1, reset_after_ms = 604800000";
    await onHost(
      install,
      `python3 -c 'import sqlite3; sqlite3.connect("home/carrel.db").executescript("${update}")'`,
    );
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
    assert.doesNotMatch(await onHost(install, "cat home/daemon.log"), /kept for/);
  });

  test("disks without their database are refused until it is back", async (install) => {
    await install.output("echo kept >file", "-c", "c");
    await carrel(install, "stop");
    await onHost(install, "mv home/carrel.db saved.db");
    for (const leftover of [":", "touch home/carrel.db"]) {
      await onHost(install, leftover);
      assertRefused(await install.run(["ls"]), 1, "not_found", /is missing or empty/);
    }
    fs.renameSync(install.path("saved.db"), install.path("home/carrel.db"));
    assert.equal(await install.output("cat file", "-c", "c"), "kept\n");
  });
});
