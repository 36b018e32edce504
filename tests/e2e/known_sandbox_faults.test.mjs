// Faults that users have met in other sandboxes, each tried at both doors.
import assert from "node:assert/strict";
import fs from "node:fs";

import { environment } from "./support/boundary.mjs";
import { asEachUser, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { declared, said, scripted, statusOf } from "./support/upstream.mjs";

/** The results of a script through `exec --json` and through MCP, in the conversation "c". */
async function atBothDoors(install, script, timeoutMs) {
  const limit = timeoutMs ? ["--timeout", `${timeoutMs}ms`] : [];
  const mcp = await connect(install, ["-c", "c"]);
  return [
    await install.result(script, "-c", "c", ...limit),
    await mcp.bash(script, { timeout_ms: timeoutMs }),
  ];
}

asEachUser("field cases", (test) => {
  test("characters cut between chunks, and bytes that are not text", async (install) => {
    const script = String.raw`printf '\342\202'; sleep 0.3; printf '\254 \377 end'`;
    assert.equal((await install.bash(script)).bytes.toString("hex"), "e282ac20ff20656e64");
    for (const result of await atBothDoors(install, script)) {
      assert.equal(result.stdout, "€ \uFFFD end");
    }
  });

  test("a timeout ends every descendant, and nothing else", async (install) => {
    await install.output("sleep 500 >/dev/null 2>&1 &", "-c", "c");
    const script =
      "sleep 601 & sleep 602 & setsid sleep 603 & (setsid env -i sleep 604 &); echo up; wait";
    for (const result of await atBothDoors(install, script, 1000)) {
      assert.deepEqual([result.timed_out, result.exit_code, result.stdout], [true, 124, "up\n"]);
    }
    const plain = await install.bash(script, "-c", "c", "--timeout", "1s");
    assert.deepEqual([plain.status, plain.stdout], [124, "up\n"]);
    assert.match(plain.stderr, /^carrel: timed_out: /);
    assert.equal(await install.output("ps -o args= -C sleep", "-c", "c"), "sleep 500\n");
  });

  test("a leftover child that holds the output does not hold the caller", async (install) => {
    const script = "exec 3> >(sleep 3000); echo finished";
    assert.equal(await install.output(script, "-c", "c"), "finished\n");
    for (const result of await atBothDoors(install, script)) {
      assert.deepEqual([result.exit_code, result.stdout], [0, "finished\n"]);
    }
    assert.equal(await install.output("pgrep -c sleep", "-c", "c"), "3\n");
  });

  test("standard input that never closes, or is absent", async (install) => {
    assert.equal((await install.start(["exec", "--", "echo", "ok"]).ended).stdout, "ok\n");
    assert.equal((await install.host("carrel exec -- cat <&-")).status, 0);
    for (const result of await atBothDoors(install, "cat")) assert.equal(result.exit_code, 0);
  });

  test("a signal is not success", async (install) => {
    const script = "echo part; kill -TERM $$";
    const plain = await install.bash(script);
    assert.deepEqual([plain.status, plain.stdout], [143, "part\n"]);
    assert.match(plain.stderr, /SIGTERM/);
    for (const { exit_code, signal, stdout, denials } of await atBothDoors(install, script)) {
      assert.deepEqual([exit_code, signal, stdout, denials], [143, "SIGTERM", "part\n", []]);
    }
  });

  test("orphans do not pile up", async (install) => {
    await atBothDoors(install, "for i in $(seq 40); do (sleep 0.1 &); done");
    await until("no process is left, zombies included", async () => {
      const { stdout } = await install.run(["exec", "-c", "c", "--", "ps", "-eo", "comm="]);
      return stdout === "carrel-guest\nps\n";
    });
  });

  test("ordinary kernel services are there", async (install) => {
    const script = "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-4, -5]))'";
    for (const result of await atBothDoors(install, script)) {
      assert.deepEqual([result.stdout, result.denials], ["[4, 5]\n", []]);
    }
  });

  test("words are not mistaken for a denial", async (install) => {
    const script = "echo 'sandbox/notes: Permission denied'; exit 1";
    const result = await install.result(script, "--fail-on-denial");
    assert.deepEqual([result.exit_code, result.denials], [1, []]);
    assert.equal(result.stdout, "sandbox/notes: Permission denied\n");
  });
});

testAs(ORDINARY, "an MCP server that logs on standard output still serves", async (install) => {
  const flags = environment(
    install,
    ...["host", "sandbox"].map((run_in) =>
      scripted(install, run_in, { banner: "booting v1" }, { run_in }),
    ),
  );
  const mcp = await connect(install, flags);
  for (const key of ["host", "sandbox"]) {
    assert.equal(await said(mcp, `${key}_echo`, { a: 1 }), '{"a":1}');
    const log = fs.readFileSync(`${install.home}/daemon.log`, "utf8");
    assert.match(log, new RegExp(`skipped.*${key}.*booting v1`));
  }
});

testAs(ORDINARY, "a paged list is whole, and a repeated cursor ends it", async (install) => {
  const pages = { tools: ["a", "b", "c"], pageSize: 2 };
  const flags = environment(
    install,
    scripted(install, "paged", pages),
    scripted(install, "loop", { ...pages, loops: true }),
  );
  const mcp = await connect(install, flags);
  const all = ["loop_a", "loop_b", "loop_c", "paged_a", "paged_b", "paged_c"];
  assert.deepEqual(await declared(mcp), all);
  assert.deepEqual([await said(mcp, "paged_c"), await said(mcp, "loop_c")], ["ran c", "ran c"]);
  assert.match((await statusOf(mcp)).warnings.join("\n"), /^.*'loop' repeated a cursor.*$/);
  const { stderr } = await install.run(["tools", ...flags]);
  assert.match(stderr, /^carrel: warning: .*'loop' repeated a cursor.*\n$/);
});
