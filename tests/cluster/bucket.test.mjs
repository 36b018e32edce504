// A node's dealings with a bucket that behaves as Amazon's does.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { assertRefused, IS_LONG } from "../e2e/support/install.mjs";
import { AmazonStandIn, ROLE } from "./support/amazon.mjs";
import { Cluster } from "./support/cluster.mjs";
import { Postgres } from "./support/servers.mjs";

const NO_KEYS = { AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "" };

function keysOf({ id, token }) {
  return { AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: "made-up", AWS_SESSION_TOKEN: token };
}

const ROLES = {
  "a web identity": (file) => ({ AWS_WEB_IDENTITY_TOKEN_FILE: file, AWS_ROLE_ARN: ROLE }),
  "a container's agent": (file, amazon) => ({
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${amazon.url}/agent`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file,
  }),
};

/** Puts a conversation to sleep whose files make an upload of three parts. */
async function sleepWithParts({ install }) {
  await install.output("head -c 17M /dev/urandom >big", "-c", "c");
  await install.json("sleep", "c");
}

describe("a bucket", { concurrency: 3 }, () => {
  let postgres;
  before(async () => (postgres = await Postgres.open("-F")));
  after(() => postgres.close());

  function test(name, body) {
    it(name, { timeout: 180_000 }, async (t) => {
      const amazon = await AmazonStandIn.start();
      const cluster = await Cluster.open(postgres, amazon);
      t.after(() => cluster.close().finally(() => amazon.close()));
      await body(cluster.add("a"), amazon, cluster);
    });
  }

  if (IS_LONG)
    test("may take longer to complete an upload than any other request may be quiet", async (node, amazon, cluster) => {
      Object.assign(node.install.env, keysOf(amazon.newSession()));
      const completed = new Promise((resolve) => {
        amazon.beforeResult = () => {
          const working = pause(28_000);
          resolve(working);
          return working;
        };
      });
      await sleepWithParts(await node.start());
      await completed;
      await cluster.saved(1);
      assert.equal(amazon.completions, 1);
    });

  test("has saved an upload whose completion's answer was lost", async (node, amazon, cluster) => {
    Object.assign(node.install.env, keysOf(amazon.newSession()));
    amazon.beforeResult = (response) => response.destroy();
    await sleepWithParts(await node.start());
    await cluster.saved(1);
    assert.equal(amazon.completions, 1);
  });

  for (const [source, variablesOf] of Object.entries(ROLES)) {
    test(`takes credentials from ${source}, and new ones when they expire`, async (node, amazon, cluster) => {
      const { install } = node;
      const file = install.write("identity", `${amazon.identity}\n`);
      Object.assign(install.env, NO_KEYS, variablesOf(file, amazon));
      await node.start();
      amazon.afterPart = () => {
        amazon.sessions.clear();
        install.write("identity", (amazon.identity += "-renewed"));
      };
      await sleepWithParts(node);
      await cluster.saved(1);
      assert.equal(amazon.completions, 1);
    });
  }

  test("that cannot be used says what to change about the credentials", async ({
    install,
  }, amazon, cluster) => {
    const wrong = install.write("identity", "made-up-token");
    const serve = ["serve", "--database", cluster.database, "--bucket", cluster.bucket];
    for (const [env, complaint] of [
      [{}, /403 AccessDenied\n.*give the daemon AWS_ACCESS_KEY_ID/],
      [keysOf({ id: "old", token: "made-up" }), /ExpiredToken\n.*cannot be renewed.*a role/],
      [ROLES["a web identity"](wrong), /InvalidIdentityToken\n.*AWS_ROLE_ARN/],
      [ROLES["a web identity"]("absent"), /absent.*\n.*absolute path/],
      [ROLES["a container's agent"](wrong, amazon), /403\n.*has a role/],
      [
        ROLES["a container's agent"](wrong, { url: `http://0.0.0.0:${amazon.port}` }),
        /neither an https URL/,
      ],
    ]) {
      const result = await install.run(serve, { env: { ...NO_KEYS, ...env } });
      assertRefused(result, 1, "invalid_request", complaint);
      assert.doesNotMatch(result.stderr, /made-up/);
    }
  });
});
