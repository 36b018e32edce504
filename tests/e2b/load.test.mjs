import assert from "node:assert/strict";

import { until } from "../e2e/support/install.mjs";
import {
  daemonPid,
  descendants,
  openFiles,
  peakKibibytes,
  procFile,
} from "../e2e/support/processes.mjs";
import { output, withCurrentSdk, withEachSdk } from "./support/sdk.mjs";

withEachSdk("load", (test) => {
  test(
    "50 clients at once get their own outputs, and leave nothing behind",
    async (rig) => {
      const { install } = rig;
      const daemon = await daemonPid(install);
      const others = () => openFiles(daemon).filter((name) => !name.startsWith("socket:")).length;
      const before = [descendants(daemon).length, others()];
      await Promise.all(
        Array.from({ length: 50 }, async (_, i) => {
          const sandbox = await rig.create({ envs: { WHO: `${i}` } });
          await sandbox.files.write("own", `file ${i}\n`);
          await sandbox.files.watchDir("/tmp", () => {});
          const cat = await sandbox.commands.run("cat own -; echo $WHO", {
            background: true,
            stdin: true,
          });
          await sandbox.commands.run("sleep 900", { background: true });
          await cat.sendStdin(`input ${i}\n`);
          await cat.closeStdin();
          assert.equal((await cat.wait()).stdout, `file ${i}\ninput ${i}\n${i}\n`);
          if (i % 5 === 0) await sandbox.pause();
          assert.equal(await sandbox.kill(), true);
        }),
      );
      assert.deepEqual(
        [await rig.conversations(), (await install.json("status")).sandboxes],
        [[], 0],
      );
      await until(
        "the disks have gone",
        () => install.stored("disks").length + install.stored("scratch").length === 0,
      );
      assert.deepEqual([descendants(daemon).length, others()], before);
    },
    "--pool",
    "0",
  );
});

withCurrentSdk("load", (test) => {
  test("large files, and output that nobody reads, cost the daemon no memory", async (rig) => {
    const sandbox = await rig.create();
    const daemon = await daemonPid(rig.install);
    const before = peakKibibytes(daemon);
    const isSanitized = procFile(daemon, "maps").includes("libasan");
    const piece = Buffer.alloc(1 << 20, "carrel\r\n--");
    const pieces = Array(128).fill(piece);
    await sandbox.files.write("form", new Blob(pieces));
    await sandbox.files.write("stream", new Blob(pieces).stream());
    assert.equal(await output(sandbox, "cmp form stream; stat -c %s form"), `${128 << 20}\n`);
    let size = 0;
    for await (const chunk of await sandbox.files.read("form", { format: "stream" }))
      size += chunk.length;
    assert.equal(size, 128 << 20);
    await (
      await sandbox.commands.run("read go; cat form; touch done", { background: true, stdin: true })
    ).disconnect();
    await sandbox.commands.sendStdin((await sandbox.commands.list())[0].pid, "\n");
    await until("it has printed all", () => sandbox.files.exists("done"));
    // The address sanitizer holds on to what is freed.
    assert.ok(isSanitized || peakKibibytes(daemon) - before < 32 << 10);
  });
});
