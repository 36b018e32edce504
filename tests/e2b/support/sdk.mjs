import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { describe } from "node:test";

import * as current from "e2b";
import * as older from "e2b-2.45";

import { IS_LONG, ORDINARY, SELF, testAs } from "../../e2e/support/install.mjs";
import { serve } from "../../e2e/support/server.mjs";

// Without these, an SDK would call E2B's own service.
for (const name of Object.keys(process.env).filter((each) => each.startsWith("E2B_")))
  delete process.env[name];
process.env.E2B_API_URL = process.env.E2B_SANDBOX_URL = "http://127.0.0.1:1";

/** A server, with the SDKs of this process led to it as a user would lead them. */
export class Rig {
  constructor(install, sdk) {
    Object.assign(this, { install, sdk, isCurrent: sdk === current });
  }

  async serve(...flags) {
    this.server = await serve(this.install, "--grace", "0", ...flags);
    const { stdout } = await this.install.host('eval "$(carrel e2b env)"; env');
    const variables = stdout.match(/^E2B_.*/gm).map((line) => line.split("="));
    assert.equal(variables.length, 3);
    Object.assign(process.env, Object.fromEntries(variables));
    // In a cluster, the balancer's.
    if (this.install.cluster)
      process.env.E2B_API_URL = process.env.E2B_SANDBOX_URL = this.server.url;
    return this;
  }

  /** Ends the daemon, and starts another on the same port, so that handles stay good. */
  async restart(signal = "SIGTERM", meanwhile = () => {}) {
    this.server.child.kill(signal);
    await this.server.ended;
    await meanwhile();
    this.server = await serve(
      this.install,
      "--grace",
      "0",
      "--listen",
      `127.0.0.1:${this.server.port}`,
    );
  }

  create(...options) {
    return this.sdk.Sandbox.create(...options);
  }

  /** The options for another key. `scope` is the flags of `e2b env`. */
  async key(...scope) {
    return { apiKey: (await this.install.json("e2b", "env", ...scope)).E2B_API_KEY };
  }

  /** Requires the SDK's own class of that name, or one derived from it. */
  async refused(promise, name, pattern = /./) {
    let caught;
    await assert.rejects(promise, (error) => Boolean((caught = error)));
    assert.ok(caught instanceof this.sdk[name], `not a ${name}: ${caught.stack}`);
    assert.match(caught.message, pattern);
    return caught;
  }

  /** A request of its own making, which can have any Host. Resolves with the whole response. */
  async request(method, path, { headers, body } = {}) {
    const sent = http.request({
      host: "127.0.0.1",
      port: this.server.port,
      method,
      path,
      headers,
      agent: false,
    });
    const [response] = await once(
      sent.end(body).on("error", () => {}),
      "response",
    );
    const bytes = Buffer.concat(await response.toArray());
    return {
      status: response.statusCode,
      headers: response.headers,
      bytes,
      text: bytes.toString(),
    };
  }

  async control(method, path, body, headers) {
    const reply = await this.request(method, path, {
      headers: { "x-api-key": process.env.E2B_API_KEY, ...headers },
      body: body && JSON.stringify(body),
    });
    return { ...reply, body: reply.text && JSON.parse(reply.text) };
  }

  async conversations() {
    return (await this.install.json("ls")).map(({ id }) => id).sort();
  }
}

const declareWith =
  (user, sdk) =>
  (name, body, ...flags) =>
    testAs(user, name, async (install, t) => body(await new Rig(install, sdk).serve(...flags), t));

/** Declares tests as `test(name, body, ...flagsOfServe)`, for each SDK and each kind of daemon. */
export function withEachSdk(title, declare) {
  if (IS_LONG)
    describe(`${title}, SDK 2.62, as root`, () =>
      declare(declareWith(SELF.uid === 0 ? SELF : null, current)));
  describe(`${title}, SDK 2.62, as a user`, () => declare(declareWith(ORDINARY, current)));
  describe(`${title}, SDK 2.45, as a user`, () => declare(declareWith(ORDINARY, older)));
}

/** The same, for what only the newer SDK has, or no SDK would send. */
export function withCurrentSdk(title, declare) {
  describe(title, () => declare(declareWith(ORDINARY, current)));
}

export const output = async (sandbox, ...command) =>
  (await sandbox.commands.run(...command)).stdout;

export const withoutMemory = (rig) =>
  rig.isCurrent ? { mode: "filesystem" } : { keepMemory: false };

export const headersOf = (sandbox, more) => ({
  "e2b-sandbox-id": sandbox.sandboxId,
  "x-access-token": sandbox.envdAccessToken,
  ...more,
});

export async function everyItem(paginator) {
  const items = [];
  while (paginator.hasNext) items.push(...(await paginator.nextItems()));
  return items;
}
