import assert from "node:assert/strict";

import { asOrdinaryUser, assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { CLIENTS, connect } from "./support/mcp.mjs";
import { guestWithSleeper } from "./support/processes.mjs";

const TOOLS = [
  "bash",
  "read_file",
  "write_file",
  "edit_file",
  "workspace_status",
  "workspace_tool",
  "request_access",
  "job_output",
  "job_stop",
];
const noSleepLeft = (install) =>
  until(
    "no sleep is left",
    async () => (await install.bash("pgrep sleep", "-c", "c")).status === 1,
  );

asOrdinaryUser("MCP", (test) => {
  for (const kind of Object.keys(CLIENTS)) {
    test(`writes, edits, builds and runs a program, with ${kind}`, async (install) => {
      const mcp = await connect(install, ["-c", "c"], kind);
      assert.deepEqual(Object.keys(await mcp.tools()), TOOLS);
      const content = '#include <stdio.h>\nint main(void) { printf("%d\\n", 6 * 9); }\n';
      await mcp.call("write_file", { path: "app/main.c", content });
      await mcp.bash("cd app");
      await mcp.call("edit_file", { path: "main.c", old_text: "6 * 9", new_text: "6 * 7" });
      const ran = await mcp.call("bash", { command: "gcc main.c -o answer && ./answer" });
      assert.deepEqual([ran.isError, ran.text], [false, "42\n"]);
      const edited = content.replace("6 * 9", "6 * 7");
      assert.equal((await mcp.call("read_file", { path: "main.c" })).text, edited);
      assert.equal(await install.output("cat app/main.c; app/answer", "-c", "c"), `${edited}42\n`);
    });
  }

  test("an idle session that the daemon's stop ends is told of no lost call", async (install) => {
    const session = install.start(["mcp", "-c", "c"]);
    session.child.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
    await session.printed('"id":1');
    await install.json("stop");
    const ended = await session.ended;
    assertRefused(ended, 1, "daemon_unavailable", /the daemon stopped.*\n.*`carrel mcp` again/);
    assert.doesNotMatch(ended.stderr, /may have run/);
  });

  for (const kind of ["the handshake era", "the stateless era"]) {
    test(`calls run at once, report progress and can be cancelled, in ${kind}`, async (install) => {
      const mcp = await connect(install, ["-c", "c"], kind);
      const waiting = mcp.bash("until [ -e go ]; do sleep 0.01; done; echo released");
      await mcp.call("write_file", { path: "go", content: "" });
      assert.equal((await waiting).stdout, "released\n");

      const progress = [];
      const abort = new AbortController();
      const options = {
        signal: abort.signal,
        onprogress: (update) => progress.push(update.progress),
      };
      const long = mcp.call("bash", { command: "(setsid sleep 600 &); sleep 600" }, options);
      await until("there is progress", () => progress.length >= 2);
      assert.ok(progress[1] > progress[0]);
      abort.abort();
      await assert.rejects(long);
      await noSleepLeft(install);
      assert.equal((await mcp.bash("echo alive")).stdout, "alive\n");
    });
  }

  test("the directory carries over, and is never silently another", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    assert.equal((await mcp.bash("mkdir 'a b'; ln -s 'a b' link; cd link; exit 3")).exit_code, 3);
    assert.equal((await mcp.bash("pwd; echo $BASH_ENV")).stdout, "/workspace/link\n\n");
    assert.equal((await mcp.bash("set -ex; (cd /); true")).stderr, "+ cd /\n+ true\n");
    const replaced = await mcp.call("bash", { command: "cd /tmp; exec true" });
    assert.match(replaced.text, /next call starts in '\/workspace\/link'/);

    await install.output("rm -r link 'a b'", "-c", "c");
    const lost = await mcp.call("bash", { command: "touch stray" });
    assert.match(lost.text, /^not_found: .*nothing was run/s);
    assert.equal((await mcp.bash("pwd; ls")).stdout, "/workspace\n");

    await mcp.bash("chmod 644 .");
    assert.match((await mcp.bash("true")).error.hint, /starts in \/$/);
    assert.equal((await mcp.bash("chmod 755 /workspace && cd /workspace")).exit_code, 0);
  });

  test("long output keeps its ends and names a file with all of it", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    const result = await mcp.call("bash", { command: "seq 500000; echo warning >&2" });
    const { stdout, stderr, truncated, remarks } = result.structuredContent;
    assert.ok(truncated && stdout.length <= 65536);
    assert.match(stdout, /^1\n2\n.*\n500000\n$/s);
    assert.equal(stderr, "warning\n");
    const [file] = /\/tmp\/\S+/.exec(remarks[0]);
    assert.ok(result.text.includes(file));
    assert.equal((await mcp.bash(`seq 500000 | cmp - ${file}`)).exit_code, 0);

    const document = `wc -c <<'END'\n${"x".repeat(300_000)}\nEND`;
    assert.equal((await mcp.bash(document)).stdout, "300001\n");
  });

  test("read_file pages through text, shows pictures, and explains the rest", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    const png = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(200_001, 7)]);
    await install.run(["cp", install.write("picture", png), "c:/workspace/"]);
    await mcp.bash(String.raw`seq 5000 >lines; : >empty; printf 'caf\351' >latin; mkfifo fifo`);
    const read = async (given) => (await mcp.call("read_file", given)).text;
    assert.match(await read({ path: "lines", offset: 10, limit: 2 }), /^10\n11\n\n.*offset 12$/);
    assert.match(await read({ path: "lines" }), /\n2000\n\n.*offset 2001$/);
    assert.match(await read({ path: "lines", offset: 9000 }), /only 5000 lines/);
    await mcp.call("write_file", { path: "about", content: "GIF89a is a format" });
    assert.equal(await read({ path: "about" }), "GIF89a is a format");
    assert.match(await read({ path: "empty" }), /the file is empty/);
    assert.match(await read({ path: "latin" }), /^caf\uFFFD\n.*not UTF-8/);
    for (const [path, pattern] of [
      ["missing", /^not_found/],
      [".", /is a folder/],
      ["fifo", /pipe/],
      ["/dev/zero", /device/],
      ["/usr/bin/true", /neither UTF-8 text nor a picture/],
      ["/proc/1/mem", /^forbidden/],
    ]) {
      assert.match(await read({ path }), pattern);
    }
    const { content } = await mcp.call("read_file", { path: "picture" });
    assert.deepEqual(content, [
      { type: "image", data: png.toString("base64"), mimeType: "image/png" },
    ]);
  });

  test("writes keep modes and links, and edits made at once all land", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    await mcp.bash(
      "echo old >run; chmod 750 run; ln -s run soft; echo old >one; ln one two; echo old >locked; chmod 444 locked",
    );
    for (const path of ["soft", "one", "~/note"])
      await mcp.call("write_file", { path, content: "new\n" });
    assert.match(
      (await mcp.call("write_file", { path: "locked", content: "" })).text,
      /^forbidden/,
    );
    const look = await mcp.bash(
      "cat run two ~/note locked; stat -c %a run; readlink soft; ls -A | xargs",
    );
    assert.equal(look.stdout, "new\nnew\nnew\nold\n750\nrun\nlocked one run soft two\n");

    const words = Array.from({ length: 30 }, (_, i) => `<word${i}>`);
    await mcp.call("write_file", { path: "list", content: words.join("") });
    await Promise.all(
      words.map((word) =>
        mcp.call("edit_file", { path: "list", old_text: word, new_text: word.toUpperCase() }),
      ),
    );
    const ambiguous = await mcp.call("edit_file", { path: "list", old_text: "WORD", new_text: "" });
    assert.match(ambiguous.text, /matches 30 times/);
    assert.equal(
      (await mcp.call("read_file", { path: "list" })).text,
      words.join("").toUpperCase(),
    );
  });

  test("without a conversation, the sandbox is the connection's, and a loss is told", async (install) => {
    const mcp = await connect(install);
    assert.match(
      (await mcp.call("bash", { command: "touch file; sleep 800 &" })).content[0].text,
      /new and empty/,
    );
    assert.equal((await mcp.call("bash", { command: "ls" })).text, "file\n");
    process.kill(await until("it sleeps", () => guestWithSleeper(install, 800)), "SIGKILL");
    await until("the loss is noticed", async () => (await install.json("status")).sandboxes === 0);
    assert.match((await mcp.bash("ls")).remarks[0], /earlier sandbox is gone/);
    await mcp.client.close();
    await until("it is released", async () => (await install.json("status")).sandboxes === 0);
    assert.deepEqual(await install.json("ls"), []);
  });

  test("a restart or a removal under a session is told to the model", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    await mcp.bash("touch file; sleep 800 &");
    process.kill(await until("it sleeps", () => guestWithSleeper(install, 800)), "SIGKILL");
    await until(
      "the loss is noticed",
      async () => (await install.json("show", "c")).state === "asleep",
    );
    assert.match((await mcp.call("bash", { command: "ls" })).text, /was restarted.*\nfile\n$/);
    await install.json("rm", "c");
    assert.match(
      (await mcp.call("read_file", { path: "file" })).text,
      /files and packages are gone.*not_found/s,
    );
  });

  test("a server that has waited does not undo a later revision", async (install) => {
    const flags = (value) => ["-e", install.write("env.toml", `env.V = "${value}"`)];
    const mcp = await connect(install, ["-c", "a", ...flags("old")]);
    await install.output("true", "-c", "b", ...flags("new"));
    assert.equal((await mcp.bash("echo $V")).stdout, "new\n");
    assert.equal(await install.output("echo $V", "-c", "b"), "new\n");
  });

  test("a command that stops every process cannot hang the saving of its output", async (install) => {
    const mcp = await connect(install, ["-c", "c"]);
    const result = await mcp.bash("seq 500000; kill -STOP -1; seq 500000");
    assert.match(result.remarks[0], /All of it is in/);
  });

  test("tools.shell = false withholds the tools and says why", async (install) => {
    const mcp = await connect(install, ["-e", install.write("env.toml", "tools.shell = false")]);
    assert.deepEqual(Object.keys(await mcp.tools()), ["workspace_status", "workspace_tool"]);
    await assert.rejects(mcp.call("bash", { command: "true" }), /tools\.shell = false/);
    const { missing_tools } = (await mcp.call("workspace_status")).structuredContent;
    assert.deepEqual(
      missing_tools.map(({ name }) => name),
      TOOLS.toSpliced(4, 2),
    );
  });
});

const request = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
const stateless = (version) => ({
  _meta: {
    "io.modelcontextprotocol/protocolVersion": version,
    "io.modelcontextprotocol/clientCapabilities": {},
  },
});

/** Sends lines, closes the input, and returns the responses. */
async function exchange(install, lines) {
  const input = Buffer.concat(lines.flatMap((line) => [Buffer.from("\r\n"), Buffer.from(line)]));
  const result = await install.run(["mcp"], { input });
  assert.equal(result.status, 0, result.stderr);
  return result.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

testAs(
  ORDINARY,
  "a malformed MCP message gets an error, and the server goes on",
  async (install) => {
    for (const [line, id, code] of [
      ["not json", null, -32700],
      [Buffer.from([0x22, 0xff, 0x22]), null, -32700],
      [request(1, "ping", { text: "\ud83d" }), 1, -32700],
      ["42", null, -32600],
      ["[]", null, -32600],
      [`[${Array(33).fill(request(1, "tools/list"))}]`, null, -32600],
      ['{"id":2,"method":"ping"}', 2, -32600],
      [request({}, "ping"), null, -32600],
      [request(3, "no/such"), 3, -32601],
      [request(4, "tools/call", [1]), 4, -32602],
      [request(5, "tools/call", { name: 5 }), 5, -32602],
      [request(6, "server/discover", {}), 6, -32602],
      [request(7, "tools/list", stateless("2099-01-01")), 7, -32022],
      [`{"params":${"[".repeat(200)}${"]".repeat(200)},"id":8}`, 8, -32600],
      [`{"params":"${"x".repeat(2 ** 25)}","id":"nine"}`, "nine", -32600],
    ]) {
      const responses = await exchange(install, [line, request("last", "ping")]);
      const error = responses.find((response) => response.id !== "last");
      assert.deepEqual([responses.length, error.id, error.error.code], [2, id, code]);
    }
  },
);

testAs(
  ORDINARY,
  "MCP negotiates versions, and answers what was sent before the end",
  async (install) => {
    const responses = await exchange(install, [
      request(1, "server/discover", stateless("2026-07-28")),
      request(2, "initialize", { protocolVersion: "2024-11-05" }),
      request(3, "initialize", { protocolVersion: "1999-01-01" }),
      request(undefined, "notifications/cancelled", { requestId: 1 }),
      `[${request(4, "ping")},${request(undefined, "notifications/initialized")}]`,
      request(5, "tools/call", { name: "bash", arguments: { command: "sleep 0.2; echo late" } }),
      request(6, "tools/call", { name: "bash", arguments: { command: "true", timeout: 5 } }),
    ]);
    const result = (id) => responses.flat().find((response) => response.id === id).result;
    assert.equal(responses.length, 6);
    assert.deepEqual(
      [result(1).supportedVersions, result(1).resultType],
      [["2026-07-28"], "complete"],
    );
    assert.deepEqual(
      [result(2).protocolVersion, result(3).protocolVersion],
      ["2024-11-05", "2025-11-25"],
    );
    assert.deepEqual(result(4), {});
    assert.equal(result(5).structuredContent.stdout, "late\n");
    assert.match(result(6).content[0].text, /no argument 'timeout'.*timeout_ms/s);
  },
);

testAs(ORDINARY, "an MCP client that dies takes its running commands with it", async (install) => {
  const server = install.start(["mcp", "-c", "c"]);
  server.child.stdin.end(
    `${request(1, "tools/call", { name: "bash", arguments: { command: "sleep 600" } })}\n`,
  );
  await until("it sleeps", async () => (await install.bash("pgrep sleep", "-c", "c")).status === 0);
  server.child.stdout.destroy();
  await noSleepLeft(install);
});
