import assert from "node:assert/strict";
import fs from "node:fs";

import { asEachUser, until } from "./support/install.mjs";
import { daemonPid, openFiles, procFile } from "./support/processes.mjs";

asEachUser("carrel-content", (test) => {
  test("works in a state folder whose path has a link in it", async (install) => {
    await install.host("mkdir real && ln -s real linked");
    install.env.CARREL_HOME = install.path("linked/home");
    await install.output("echo kept >file", "-c", "c");
    await install.json("fork", "c", "copy");
    await install.json("image", "commit", "copy", "made");
    assert.equal(await install.output("cat file", "-c", "copy"), "kept\n");
  });

  test("parses an image with no sight of the host or of conversations, and few privileges", async (install) => {
    await install.output("echo private >file", "-c", "c");
    const daemon = await daemonPid(install);
    // Its input stays open, so that it can be looked at.
    const importing = install.start(["image", "import", "-", "slow"]);
    importing.child.stdin.write(Buffer.alloc(100));
    const status = (pid, key) =>
      new RegExp(`^${key}:\\s+(\\S+)`, "m").exec(procFile(pid, "status"))?.[1];
    const filters = (pid) => Number(status(pid, "Seccomp_filters"));
    const pid = await until("it is confined", () =>
      fs
        .readdirSync(`/proc/${daemon}/task`)
        .flatMap((task) => procFile(daemon, `task/${task}/children`).split(" "))
        .find(
          (each) => status(each, "Name") === "carrel-content" && filters(each) > filters(daemon),
        ),
    );
    const root = `/proc/${pid}/root`;
    for (const path of [
      "/etc/passwd",
      "/home",
      "/run",
      `${install.home}/carrel.db`,
      `${install.home}/daemon.sock`,
    ])
      assert.ok(!fs.existsSync(root + path), `it sees ${path}`);
    assert.deepEqual(fs.readdirSync(`${root}${install.home}/sandboxes/disks`), []);
    assert.throws(() => fs.writeFileSync(`${root}/usr/planted`, ""), { code: "EROFS" });
    assert.ok(
      !openFiles(pid).includes(`${install.home}/sandboxes`),
      "it holds a folder of the host's",
    );
    const [SYS_CHROOT, SYS_PTRACE, SYS_ADMIN, MKNOD] = [18n, 19n, 21n, 27n];
    const held = BigInt(`0x${status(pid, "CapPrm")}`);
    for (const bit of [SYS_CHROOT, SYS_PTRACE, SYS_ADMIN, MKNOD])
      assert.equal((held >> bit) & 1n, 0n);
  });
});
