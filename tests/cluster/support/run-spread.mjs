// Runs a command with PostgreSQL and SeaweedFS, so that each server which its tests start is a cluster.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Postgres, Seaweed } from "./servers.mjs";

const [postgres, store] = await Promise.all([Postgres.open("-F"), Seaweed.open()]);
const env = {
  ...process.env,
  CARREL_TEST_CLUSTER: JSON.stringify({ url: postgres.url, bucket: store.url }),
};
const [program, ...args] = process.argv.slice(2);
const [status] = await once(spawn(program, args, { env, stdio: "inherit" }), "close");
await Promise.all([postgres.close(), store.close()]);
process.exitCode = status ?? 1;
