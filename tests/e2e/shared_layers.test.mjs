// Snapshots and forks share sealed layers, and each must still behave as a full copy would.
import assert from "node:assert/strict";
import fs from "node:fs";

import { on, onHost } from "./support/images.mjs";
import { asEachUser, until } from "./support/install.mjs";
import { generator, killDaemon, LISTING, randomChanges, SEED } from "./support/random_changes.mjs";
import { carrel, changes, makeFolder, makeRepository, REVIEW, tree } from "./support/review.mjs";

const START = "mkdir -p {a,b}/{a,b}; seq 9 | tee {a,b}/{a/,b/,}{c,d} >c";

const inside = (install, id, script, ...flags) => install.output(script, "-c", id, ...flags);
const sealed = (install) => fs.readdirSync(install.path("home/sandboxes/sealed"));
const kibibytes = async (install) => parseInt((await install.host("du -sk home/sandboxes")).stdout);

asEachUser("shared layers", (test) => {
  for (const [place, flags] of [
    ["its own files", []],
    ["a review mount", REVIEW],
  ]) {
    test(`forks and snapshots of ${place} equal plain copies (seed ${SEED})`, async (install) => {
      const random = generator(SEED);
      await makeFolder(install, START);
      await onHost(install, "cp -a repo c0");
      await inside(install, "c0", flags.length ? ":" : `umask 022; ${START}`, ...flags);
      const ids = ["c0"];
      const snapshots = [];
      const copy = (from, to) => onHost(install, `rm -rf ${to}; cp -a ${from} ${to}`);
      const assertSame = async (id, script) =>
        assert.equal(
          await inside(install, id, script),
          await onHost(install, `cd ${id}; ${script}`),
          `${id}: ${script}`,
        );
      for (let step = 1; step <= 40; step++) {
        const id = random.pick(ids);
        await assertSame(id, randomChanges(random, 6));
        if (random.below(2)) await carrel(install, "sleep", id);
        const own = snapshots.filter((each) => each.id === id);
        const fork = async (from, ...options) => {
          await carrel(install, "fork", id, `c${step}`, ...options);
          await copy(from, `c${step}`);
          ids.push(`c${step}`);
        };
        const snapshot = async () => {
          await carrel(install, "snapshot", "create", id, `s${step}`);
          await copy(id, `s${step}`);
          snapshots.push({ id, name: `s${step}` });
        };
        const withSnapshot = (act) => () => (own.length ? act(random.pick(own)) : snapshot());
        await random.pick([
          () => fork(id),
          snapshot,
          snapshot,
          withSnapshot(({ name }) => fork(name, "--snapshot", name)),
          withSnapshot(async ({ name }) => {
            await carrel(install, "snapshot", "restore", id, name);
            await copy(name, id);
          }),
          withSnapshot(async (each) => {
            await carrel(install, "snapshot", "rm", id, each.name);
            snapshots.splice(snapshots.indexOf(each), 1);
          }),
          () => killDaemon(install),
        ])();
        if (ids.length > 3)
          await carrel(install, "rm", "--force", ...ids.splice(random.below(4), 1));
      }
      for (const id of ids) await assertSame(id, LISTING);
      if (flags.length) {
        await carrel(install, "apply", ids.at(-1));
        assert.deepEqual(tree(install), tree(install, ids.at(-1)));
        assert.deepEqual(await changes(install, ids.at(-1)), []);
      }
      for (const id of ids) await carrel(install, "rm", "--force", id);
      await until("no sealed layer is left", () => sealed(install).length === 0);
    });
  }

  for (const state of ["running", "sleeping"]) {
    test(`a ${state} conversation takes more snapshots than a stack has layers`, async (install) => {
      for (let i = 1; i <= 15; i++) {
        await inside(install, "c", `mkdir -p d; rm -f d/${i - 2}; echo ${i} >d/${i}`);
        if (state === "sleeping") await carrel(install, "sleep", "c");
        await carrel(install, "snapshot", "create", "c", `s${i}`);
      }
      assert.equal(await inside(install, "c", "ls d; cat d/*"), "14\n15\n14\n15\n");
      for (const i of [11, 12, 13, 14, 15]) {
        await carrel(install, "snapshot", "restore", "c", `s${i}`);
        assert.equal(await inside(install, "c", "ls d"), `${i - 1}\n${i}\n`);
      }
    });
  }

  test("a fork takes no room, and a deleted file's comes back with the last use", async (install) => {
    await inside(install, "c", "mkdir d; head -c 8M /dev/urandom >d/large; echo kept >d/small");
    await carrel(install, "sleep", "c");
    const before = await kibibytes(install);
    await carrel(install, "fork", "c", "d");
    assert.ok((await kibibytes(install)) - before < 1024);
    await inside(install, "c", "rm d/large");
    assert.equal(await inside(install, "d", "stat -c '%s %h' d/large"), "8388608 1\n");
    await carrel(install, "rm", "d");
    await carrel(install, "sleep", "c");
    assert.equal(await inside(install, "c", "ls d; cat d/small"), "small\nkept\n");
    await until("the room is back", async () => (await kibibytes(install)) < before - 7000);
  });

  test("a folder that a fork shares can be renamed, and keeps its owner", async (install) => {
    await inside(install, "c", "mkdir -p src/deep; echo x >src/deep/x; chmod 750 src");
    await carrel(install, "sleep", "c");
    await carrel(install, "fork", "c", "d");
    for (const id of ["c", "d"]) {
      const script = `python3 -c 'import os; os.rename("src", "lib")'; ls -A; stat -c '%U %a' lib; cat lib/deep/x`;
      assert.equal(await inside(install, id, script), "lib\nuser 750\nx\n");
    }
  });

  test("a second snapshot has what was written through mmap", async (install) => {
    const program = `import mmap, sys
file = open("mapped", "w+b"); file.truncate(1); memory = mmap.mmap(file.fileno(), 1)
for line in sys.stdin: memory[0] = ord(line[0]); print("wrote", line, flush=True)`;
    const running = install.start(["exec", "-c", "c", "--", "python3", "-c", program]);
    for (const letter of "abc") {
      running.child.stdin.write(`${letter}\n`);
      await running.printed(`wrote ${letter}`);
      await carrel(install, "fork", "c", letter.repeat(2));
    }
    running.child.stdin.end();
    await running.ended;
    for (const letter of "abc")
      assert.equal(await inside(install, letter.repeat(2), "cat mapped"), letter);
  });

  test("a fork's changes and commits can be shown, dropped and applied", async (install) => {
    await makeRepository(install);
    const script = `echo new >new; git add new; git commit -qm second; echo more >>a; rm -r lib
      mkdir node_modules; touch node_modules/m`;
    await inside(install, "c", script, ...REVIEW);
    await carrel(install, "sleep", "c");
    for (const id of ["d", "e"]) await carrel(install, "fork", "c", id);
    const patch = (await carrel(install, "diff", "c")).stdout;
    assert.match(patch, /^\+more$/m);
    assert.equal((await carrel(install, "diff", "d")).stdout, patch);
    await carrel(install, "discard", "d", "a", "lib");
    assert.deepEqual(await changes(install, "d"), ["added new", "added node_modules/m ignored"]);
    assert.equal((await carrel(install, "diff", "c")).stdout, patch);
    await carrel(install, "apply", "e", "--branch", "work");
    assert.match(await onHost(install, "git -C repo log --format=%s work"), /\nsecond\nfirst\n$/);
  });

  test("a fork does not delete the host's file where its source once had one", async (install) => {
    await makeFolder(install, ":");
    await inside(install, "c", "echo mine >notes", ...REVIEW);
    await carrel(install, "snapshot", "create", "c");
    await inside(install, "c", "rm notes");
    await onHost(install, "echo precious >repo/notes");
    await carrel(install, "fork", "c", "d");
    assert.equal(await inside(install, "d", "cat notes"), "precious\n");
    assert.deepEqual(await changes(install, "d"), []);
  });

  test("a further copy keeps the hard links of a renamed folder", async (install) => {
    await inside(install, "c", "mkdir d; touch d/a; ln d/a b");
    await carrel(install, "snapshot", "create", "c");
    await inside(install, "c", "mv d e");
    await carrel(install, "fork", "c", "d");
    assert.equal(await inside(install, "d", "stat -c %i b e/a | uniq | wc -l"), "1\n");
  });

  for (const [place, flags] of [
    ["its own files", []],
    ["a review mount", REVIEW],
  ]) {
    test(`a new link to a shared file in ${place} is that same file`, async (install) => {
      const make = `mkdir d e; echo data | tee d/read e/in written >moved; head -c 3M /dev/zero >large
        git init -q r; git -C r -c user.name=a -c user.email=a@b commit -q --allow-empty -m first`;
      await makeFolder(install, flags.length ? make : ":");
      await inside(install, "c", flags.length ? ":" : make, ...flags);
      await carrel(install, "fork", "c", "d");
      const script = `set -e; exec 3>>written; mkdir new; mv moved new
        link() { ln $1 $1.2; [[ $1 -ef $1.2 ]]; cp $1 $1.2 2>/dev/null || wc -c <$1; }
        link d/read; link written; link new/moved; link large; mv e f; link f/in
        echo more >&3; cat written.2; git clone -q r clone; git -C clone log --format=%s
        cp -al r linked; find . / -maxdepth 2 -name '.carrel-move*' 2>/dev/null || :`;
      assert.equal(await inside(install, "d", script), "5\n5\n5\n3145728\n5\ndata\nmore\nfirst\n");
    });

    test(`git clones a shared repository in ${place}, with and without --local`, async (install) => {
      const make = `for each in plain local bare.git main linked; do
          git init -q "$each"; git -C $each -c user.name=a -c user.email=a@b commit -q --allow-empty -m $each
        done; git -C local gc -q; git clone -q linked twin`;
      await makeFolder(install, flags.length ? make : ":");
      await inside(install, "c", flags.length ? ":" : make, ...flags);
      await carrel(install, "fork", "c", "d");
      const script = `set -e; git -C main worktree add -qd "../work tree"
        clone() { git clone -q "$@" copy; git -C copy fsck; git -C copy log --format=%s; rm -rf copy; }
        clone plain; clone -l plain; clone --local "$PWD/bare"; clone -ql "work tree"
        clone linked; clone --local twin; git -C local clone -q --local . ../copy
        [[ $(echo local/.git/objects/pack/*.pack) -ef $(echo copy/.git/objects/pack/*.pack) ]]`;
      assert.equal(
        await inside(install, "d", script),
        "plain\nplain\nbare.git\nmain\nlinked\nlinked\n",
      );
    });

    for (const state of ["asleep", "running"]) {
      test(`hard links in ${place} hold on both sides of a fork made ${state}`, async (install) => {
        await makeFolder(install, "mkdir old; echo host >old/host");
        const make = `mkdir -p d/e; echo 1 >d/e/a; ln d/e/a b; ln b gone; rm gone; echo x >d/alone
          rm -rf old; mkdir old; echo y >old/other; ln b old/c`;
        await inside(install, "c", make, ...flags);
        const copy = async (...command) => {
          if (state === "asleep") await carrel(install, "sleep", "c");
          await carrel(install, ...command);
        };
        await copy("snapshot", "create", "c", "first");
        await copy("fork", "c", "d");
        const change = (line) =>
          `echo ${line} >>b; mv d moved; chmod 600 old/c; cat moved/e/a; stat -c '%h %a' b
           mv moved d; echo d/* old/*`;
        const shown = (lines) => `${lines}3 600\nd/alone d/e old/c old/other\n`;
        assert.equal(await inside(install, "c", change("c")), shown("1\nc\n"));
        assert.equal(await inside(install, "d", change("d")), shown("1\nd\n"));
        await carrel(install, "sleep", "d");
        assert.equal(await inside(install, "d", change("woken")), shown("1\nd\nwoken\n"));
        await copy("snapshot", "create", "c", "second");
        assert.equal(await inside(install, "c", change("again")), shown("1\nc\nagain\n"));
        await carrel(install, "snapshot", "restore", "c", "first");
        assert.equal(await inside(install, "c", change("restored")), shown("1\nrestored\n"));
        for (const id of ["c", "d"]) await carrel(install, "rm", id, "--force");
        await until("no layer is left", () => sealed(install).length === 0);
      });
    }
  }

  test("a shared folder is whole after a sleep in the middle of its renaming", async (install) => {
    await inside(install, "c", "mkdir big; cd big; seq 5000 | xargs touch");
    await carrel(install, "sleep", "c");
    await carrel(install, "snapshot", "create", "c");
    const script = "mv big moved & until [[ -e $(echo .carrel-move-*/1) ]]; do :; done; kill -9 -1";
    await install.bash(script, "-c", "c", "--user", "root");
    await carrel(install, "sleep", "c");
    assert.equal(await inside(install, "c", "ls -A; ls big | wc -l"), "big\n5000\n");
  });

  test("a disk that was missing for a while finds its layers again", async (install) => {
    await inside(install, "c", "echo kept >file");
    await carrel(install, "sleep", "c");
    const folder = (disk) => install.path(`home/sandboxes/disks/${disk}`);
    const earlier = install.stored("disks");
    await carrel(install, "fork", "c", "d");
    const disk = install.stored("disks").find((each) => !earlier.includes(each));
    const places = [folder(disk), install.path("away")];
    for (const id of ["c", "d"]) {
      await carrel(install, "stop");
      fs.renameSync(...places);
      places.reverse();
      assert.equal(await inside(install, id, "cat file"), "kept\n");
    }
  });

  test("an image that is committed from a fork has the shared files", async (install) => {
    await inside(install, "c", "mkdir d; echo one >d/one; echo two >d/two");
    await carrel(install, "sleep", "c");
    await carrel(install, "fork", "c", "d");
    await inside(install, "d", "rm d/one; echo three >d/three");
    await carrel(install, "image", "commit", "d", "made");
    assert.equal(
      await install.output("ls d; cat d/*", ...on(install, "made")),
      "three\ntwo\nthree\ntwo\n",
    );
  });
});
