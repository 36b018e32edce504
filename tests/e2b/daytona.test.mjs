// Holds the stand-in for Daytona to what the official SDK expects. It is here for the newer Node.
import assert from "node:assert/strict";
import { Daytona, DaytonaAuthenticationError, DaytonaNotFoundError } from "@daytonaio/sdk";
import { DAYTONA_KEY, DaytonaStandIn } from "../e2e/support/daytona.mjs";
import { testAs, until } from "../e2e/support/install.mjs";
import { ROOT } from "../e2e/support/providers.mjs";
import { collect } from "../e2e/support/server.mjs";

testAs(ROOT, "Daytona's SDK accepts each route of the stand-in", async (install) => {
  const standIn = await DaytonaStandIn.start();
  install.cleanUps.push(() => standIn.close());
  const apiUrl = `http://127.0.0.1:${standIn.port}/api`;
  const client = (apiKey) =>
    new Daytona({ apiKey, apiUrl, target: "us", useDeprecatedPolling: true });
  await assert.rejects(client("wrong").create(), DaytonaAuthenticationError);

  const daytona = client(DAYTONA_KEY);
  const sandbox = await daytona.create({
    labels: { a: "b" },
    networkBlockAll: true,
    autoStopInterval: 5,
  });
  assert.deepEqual(
    [sandbox.state, sandbox.labels.a, sandbox.networkBlockAll, sandbox.autoStopInterval],
    ["started", "b", true, 5],
  );
  const second = await daytona.create();
  assert.deepEqual(
    (await collect(daytona.list())).map(({ id }) => id),
    [sandbox.id, second.id],
  );
  await sandbox.refreshActivity();
  await sandbox.updateNetworkSettings({ networkBlockAll: false });
  await sandbox.stop();
  await sandbox.start();
  assert.equal((await daytona.get(sandbox.id)).networkBlockAll, false);

  // The SDK's own method uses a newer route, so this is the generated client beneath it.
  await sandbox.process.apiClient.createPtySession({ id: "t", lazyStart: true });
  let screen = "";
  const terminal = await sandbox.process.connectPty("t", {
    onData: (bytes) => (screen += Buffer.from(bytes)),
  });
  await terminal.sendInput("echo $((6 * 7))x\n");
  await until("it answers", () => screen.includes("42x"));
  await terminal.kill();
  await terminal.wait();

  await sandbox.delete(60, true);
  await assert.rejects(daytona.get(sandbox.id), DaytonaNotFoundError);
});
