import assert from "node:assert/strict";

import { environment } from "./support/boundary.mjs";
import { asOrdinaryUser, assertRefused, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { carrel } from "./support/review.mjs";

const WAIT = "until [ -e go ]; do sleep 0.02; done";

async function detach(install, script, ...flags) {
  const args = ["exec", "-c", "c", ...flags, "--detach", "--", "bash", "-c", script];
  return (await carrel(install, ...args)).stdout.trim();
}
const stateOf = async (install, id = "c") => (await install.json("show", id)).state;

asOrdinaryUser("jobs", (test) => {
  test("logs -f follows a job to its end, and the log outlasts a restart", async (install) => {
    const job = await detach(install, `echo one; echo two >&2; ${WAIT}; echo three; exit 3`);
    assert.equal((await install.json("jobs", "c"))[0].state, "running");
    const following = install.start(["logs", "c", job, "-f"]);
    await following.printed("two");
    await install.output("touch go", "-c", "c");
    const followed = await following.ended;
    assert.equal(followed.stdout, "one\ntwo\nthree\n");
    assert.match(followed.stderr, /exited.* 3/);

    await carrel(install, "stop");
    assert.equal((await carrel(install, "logs", "c", job)).stdout, "one\ntwo\nthree\n");
    const [listed] = await install.json("jobs", "c");
    assert.deepEqual([listed.state, listed.exit_code], ["exited", 3]);
  });

  test("kill ends all that a job started, and a sleep leaves none running", async (install) => {
    const job = await detach(install, "setsid sleep 600 & echo up; sleep 600");
    await until("it runs", async () => (await carrel(install, "logs", "c", job)).stdout);
    await carrel(install, "kill", "c", job);
    assert.equal((await install.bash("pgrep -x sleep", "-c", "c")).status, 1);
    await detach(install, "sleep 600");
    await carrel(install, "sleep", "c");
    const states = async () => (await install.json("jobs", "c")).map(({ state }) => state);
    await until("both have ended", async () => !(await states()).includes("running"));
    assert.deepEqual((await states()).sort(), ["lost", "stopped"]);
  });

  test("what cannot be a job is refused, and not started", async (install) => {
    assertRefused(await install.run(["exec", "-d", "--", "true"]), 125, "invalid_request", /-c/);
    const missing = await install.run(["exec", "-c", "c", "-d", "--", "no-such-program"]);
    assert.notEqual(missing.status, 0);
    assert.match(missing.stderr, /no-such-program/);
    assertRefused(await install.run(["logs", "c", "none"]), 1, "not_found");
  });

  test("a person's job or forward keeps a sandbox awake, and a model's job does not", async (install) => {
    const flags = environment(install, '[lifetime]\nsleep_after = "1s"\n');
    await detach(install, `python3 -m http.server 8123 --bind 127.0.0.1 & ${WAIT}`, ...flags);
    await install.output("true", "-c", "forwarded", ...flags);
    await install.start(["port", "forwarded", "0:8000", "--json"]).printed("local_port");
    const mcp = await connect(install, ["-c", "model", ...flags]);
    await mcp.bash("sleep 600", { background: true });
    await until("the model's sleeps", async () => (await stateOf(install, "model")) === "asleep");
    assert.notEqual(await stateOf(install), "asleep");
    assert.notEqual(await stateOf(install, "forwarded"), "asleep");
    await until("it listens", async () => (await install.json("show", "c")).ports.length > 0);
    assert.deepEqual((await install.json("show", "c")).ports, [8123]);
    await install.output("touch go", "-c", "c");
    await until("it sleeps", async () => (await stateOf(install)) === "asleep");
  });

  for (const flags of [[], ["-c", "c"]]) {
    test(`job_output reads on from where it stopped, under mcp ${flags}`, async (install) => {
      const mcp = await connect(install, flags);
      const { job } = await mcp.bash(`echo one; ${WAIT}; echo two; sleep 600`, {
        background: true,
      });
      const read = async () => (await mcp.call("job_output", { job })).structuredContent;
      const next = () => until("it prints", async () => (await read()).output);
      assert.equal(await next(), "one\n");
      await mcp.bash("touch go");
      assert.equal(await next(), "two\n");
      assert.equal((await mcp.call("job_stop", { job })).structuredContent.state, "stopped");
      assert.equal((await read()).output, "");

      const failing = await mcp.bash("seq 30000; exit 2", { background: true });
      let [all, last] = [""];
      do {
        last = await mcp.call("job_output", { job: failing.job, wait_ms: 20_000 });
        all += last.structuredContent.output;
      } while (last.structuredContent.more);
      assert.equal(all, Array.from({ length: 30_000 }, (_, i) => `${i + 1}\n`).join(""));
      assert.deepEqual([last.isError, last.structuredContent.exit_code], [true, 2]);
    });
  }
});
