// Set-id files of root's and the host's sockets, which would reach beyond a mount.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { describe } from "node:test";

import { denied, environment, mount } from "./support/boundary.mjs";
import { onHost } from "./support/images.mjs";
import { asEachUser, SELF, testAs } from "./support/install.mjs";

const LIFTED = "special_files = true";
const REMEDY = /^carrel: blocked: .*special_files = true/m;
const python = (code) => `python3 -IS -c 'import os, socket; ${code}'`;

/** Makes the folder "source", and returns the flags that mount it with these keys. */
async function mounted(install, keys = "") {
  await onHost(install, "mkdir -p source");
  return ["-c", "c", ...environment(install, mount("source", "/workspace", keys))];
}

describe("set-id bits, with an rw mount of root's", () => {
  const test = (name, body) => testAs(SELF.uid === 0 ? SELF : null, name, body);
  const RW = 'mode = "rw"';
  const setIdFiles = (install) => onHost(install, "find source -type f -perm /6000 | sort");
  const create = (name) => python(`os.open("${name}", os.O_CREAT | os.O_WRONLY, 0o4755)`);

  // Each makes an empty file of its name, in the working folder.
  const WAYS = {
    chmod: "touch chmod; chmod u+s chmod",
    fchmod: python('os.fchmod(os.open("fchmod", os.O_CREAT | os.O_WRONLY), 0o4755)'),
    group: "touch group; chmod 2755 group",
    install: "install -m 4755 /dev/null install",
    open: create("open"),
  };
  const CHANGES = ["chmod", "fchmod", "group", "install"];

  test("a file in the mount gets none, and a change of its mode is a denial", async (install) => {
    const flags = await mounted(install, RW);
    for (const [name, script] of Object.entries(WAYS)) {
      const result = await install.result(script, ...flags);
      assert.match(result.stderr, /Operation not permitted/, name);
      assert.equal(await setIdFiles(install), "", name);
      if (CHANGES.includes(name)) assert.deepEqual(denied(result), [`/workspace/${name}`]);
    }
    assert.match((await install.bash(WAYS.chmod, ...flags)).stderr, REMEDY);
  });

  test("nor in a mount that is added to a live sandbox", async (install) => {
    await onHost(install, "mkdir source");
    await install.output("true", "-c", "c");
    const flags = ["-c", "c", "--mount", "source:/added:rw"];
    const result = await install.result(`cd /added; ${WAYS.chmod}`, ...flags);
    assert.deepEqual(denied(result), ["/added/chmod"]);
    assert.equal(await setIdFiles(install), "");
  });

  test("a file that is copied or moved into the mount loses them", async (install) => {
    const script = `cd /tmp; ${WAYS.chmod}; cp -p chmod /workspace/copied; mv chmod /workspace/moved`;
    await install.bash(script, ...(await mounted(install, RW)));
    assert.equal(await onHost(install, "ls source"), "copied\nmoved\n");
    assert.equal(await setIdFiles(install), "");
  });

  test("a folder in the mount gets them, and plain modes work", async (install) => {
    const script = "mkdir shared; chmod g+s shared; touch plain; chmod 750 plain";
    await install.output(`set -e; ${script}`, ...(await mounted(install, RW)), "--fail-on-denial");
    const look = "stat -c %a source/shared source/plain";
    assert.equal(await onHost(install, look), "2755\n750\n");
  });

  test("a file outside the mount gets them by a change of its mode", async (install) => {
    const flags = [...(await mounted(install, RW)), "--fail-on-denial"];
    const script = `${CHANGES.map((name) => WAYS[name]).join("; ")}; find * -perm /6000`;
    for (const folder of ["/tmp", "~", "/dev/shm"]) {
      const found = await install.output(`set -e; cd $(mktemp -dp ${folder}); ${script}`, ...flags);
      assert.equal(found, `${CHANGES.join("\n")}\n`, folder);
    }
  });

  test(`\`${LIFTED}\` allows them`, async (install) => {
    const flags = [...(await mounted(install, `${RW}\n${LIFTED}`)), "--fail-on-denial"];
    await install.output(`set -e; ${Object.values(WAYS).join("; ")}`, ...flags);
    const wanted = Object.keys(WAYS).map((name) => `source/${name}\n`);
    assert.equal(await setIdFiles(install), wanted.join(""));
  });
});

asEachUser("a socket in a read-only mount", (test) => {
  /** Listens at a path in the install's folder. Returns a function that counts the connections. */
  async function listen(install, name) {
    let count = 0;
    const server = net.createServer((socket) => {
      count += 1;
      socket.on("error", () => {}).end("served");
    });
    install.cleanUps.push(() => server.close());
    await once(server.listen({ path: install.path(name), writableAll: true }), "listening");
    fs.chownSync(install.path(name), install.user.uid, install.user.gid);
    return () => count;
  }
  const connect = (path) =>
    python(`s = socket.socket(socket.AF_UNIX); s.connect("${path}"); print(s.recv(9).decode())`);

  async function assertDenied(install, script, flags, target) {
    const result = await install.result(script, ...flags);
    assert.match(result.stderr, /Permission denied/, JSON.stringify(result));
    assert.deepEqual(denied(result), [target], script);
  }

  test("is denied, however old it is, and the sandbox's own is not", async (install) => {
    const flags = await mounted(install);
    const early = await listen(install, "source/early");
    await assertDenied(install, connect("/workspace/early"), flags, "/workspace/early");
    const late = await listen(install, "source/late");
    for (const script of [
      connect("/workspace/late"),
      `cd /workspace; ${connect("late")}`,
      `ln -s /workspace/late /tmp/link; ${connect("/tmp/link")}`,
    ])
      await assertDenied(install, script, flags, "/workspace/late");
    assert.match((await install.bash(connect("/workspace/late"), ...flags)).stderr, REMEDY);
    assert.deepEqual([early(), late()], [0, 0]);

    const own = python(`s = socket.socket(socket.AF_UNIX); s.bind("/tmp/own"); s.listen(); \\
      socket.socket(socket.AF_UNIX).connect("/tmp/own")`);
    await install.output(own, ...flags, "--fail-on-denial");
  });

  test(`is reached with \`${LIFTED}\``, async (install) => {
    const flags = [...(await mounted(install, LIFTED)), "--fail-on-denial"];
    await listen(install, "source/open");
    assert.equal(await install.output(connect("/workspace/open"), ...flags), "served\n");
  });
});
