// MCP servers as people have them: with OAuth, older transports, roots, resources and questions.
import assert from "node:assert/strict";
import { describe } from "node:test";

import { environment, mount } from "./support/boundary.mjs";
import { assertRefused, ORDINARY, testAs, until } from "./support/install.mjs";
import { connect, connectOverHttp } from "./support/mcp.mjs";
import { closedPort, serve } from "./support/server.mjs";
import {
  assertFailed,
  declared,
  ERAS,
  everythingOverHttp,
  exampleServer,
  kit,
  missing,
  referenceServer,
  said,
  table,
} from "./support/upstream.mjs";
import { login, oauthServer, signIn } from "./support/upstream_oauth.mjs";

const test = (name, body) => testAs(ORDINARY, name, body);
const HANDSHAKE = "the handshake era";

const serverAt = (install, url, more) =>
  environment(install, table("tools.mcp.s", { url, ...more }));
const call = (install, flags, tool, given = {}) =>
  install.run(["tools", ...flags, "call", tool, JSON.stringify(given)]);

function assertWantsLogin(result) {
  assertRefused(result, 1, "tool_unavailable", /run `carrel tools login s`/);
}

describe("an MCP server with OAuth", () => {
  test("the SDK's example works from login to logout", async (install) => {
    const ports = { MCP_PORT: await closedPort(), MCP_AUTH_PORT: await closedPort() };
    await exampleServer(install, "simpleStreamableHttp", ["--oauth", "--oauth-strict"], ports);
    const flags = serverAt(install, `http://localhost:${ports.MCP_PORT}/mcp`);
    const mcp = await connect(install, ["-c", "c", ...flags]);
    assert.match((await missing(mcp))["s_*"], /run `carrel tools login s`/);
    assertWantsLogin(await call(install, flags, "s_greet", { name: "Ada" }));

    await signIn(install, flags);
    assert.equal(await said(mcp, "s_greet", { name: "Ada" }), "Hello, Ada!");
    assert.deepEqual(await install.json("secret", "ls"), []);

    await install.json("tools", ...flags, "logout", "s");
    assertFailed(await mcp.call("s_greet", { name: "Ada" }), "tool_unavailable", /tools login s/);
    assert.match((await install.run(["tools", ...flags, "logout", "s"])).stderr, /no login/);
  });

  test("a token is renewed once, outlives the daemon, and is shown nowhere", async (install) => {
    const server = await oauthServer(install);
    const flags = ["-c", "c", ...serverAt(install, server.url)];
    await signIn(install, flags);
    const mcp = await connect(install, flags);
    const shown = [await said(mcp, "s_token")];

    server.access = "revoked";
    shown.push(...(await Promise.all([1, 2, 3].map(() => said(mcp, "s_token")))));
    assert.deepEqual(server.grants, ["authorization_code", "refresh_token"]);

    await install.json("stop");
    const inside = "carrel-guest tools call s_token; env; cat /proc/[0-9]*/environ 2>&1 || :";
    shown.push(await install.output(inside, ...flags));
    assert.equal(server.grants.length, 2);
    server.access = "revoked";
    shown.push(await install.output(inside, ...flags));
    assert.equal(server.grants.length, 3);
    shown.push(JSON.stringify(await install.json("events", "c")));
    for (const text of shown) {
      assert.match(text, /got /);
      assert.doesNotMatch(text, new RegExp(server.issued.join("|")));
    }

    const search = `grep -rlsE -D skip '${server.issued.join("|")}'`;
    await install.json("stop");
    assert.equal((await install.host(`${search} home`)).stdout, "");
    // This comes last, since the command itself is recorded in the state folder.
    assert.equal(await install.output(`${search} /workspace /tmp /run ~ || :`, ...flags), "");

    server.access = server.refresh = "revoked";
    assertWantsLogin(await call(install, flags, "s_token"));
  });

  test("a token that is about to expire is renewed before it is refused", async (install) => {
    const server = await oauthServer(install, { lifetime: 1 });
    const flags = serverAt(install, server.url);
    await signIn(install, flags);
    const mcp = await connect(install, flags);
    await until(
      "it is renewed",
      async () => (await said(mcp, "s_token")) && server.grants.includes("refresh_token"),
    );
  });

  test("a client that was registered by hand signs in, from a pasted address", async (install) => {
    const server = await oauthServer(install, { client: "mine:made-up-secret" });
    assert.match((await login(install, serverAt(install, server.url))).stderr, /client_id/);
    await install.run(["secret", "set", "key"], { input: "made-up-secret" });
    const client = { client_id: "mine", client_secret: "${secret:key}" };
    const flags = serverAt(install, server.url, client);
    await signIn(install, flags, async (url, input) => {
      const { headers } = await fetch(url, { redirect: "manual" });
      input.write(`${headers.get("location")}\n`);
    });
    assert.match((await call(install, flags, "s_token")).stdout, /^got /);
  });

  test("a refused sign-in stores nothing, and a header of the user's wins", async (install) => {
    const server = await oauthServer(install);
    const flags = serverAt(install, server.url);
    const refused = await login(install, flags, (url) => {
      const { redirect_uri, state } = Object.fromEntries(new URL(url).searchParams);
      return fetch(`${redirect_uri}?error=access_denied&state=${state}`);
    });
    assertRefused(refused, 1, "unauthenticated", /access_denied/);
    assertWantsLogin(await call(install, flags, "s_token"));

    await signIn(install, flags);
    serverAt(install, server.url, { headers: { Authorization: "Bearer own" } });
    assert.match((await call(install, flags, "s_token")).stderr, /401 \(check its headers\)/);
    assert.equal(server.requests.at(-1).headers.authorization, "Bearer own");
  });

  test("a challenge on the SSE transport names the command too", async (install) => {
    const { port } = await oauthServer(install);
    const flags = serverAt(install, `http://127.0.0.1:${port}/sse`);
    assertWantsLogin(await call(install, flags, "s_token"));
  });

  test("a login serves neither another key nor an imported server", async (install) => {
    const { url, port } = await oauthServer(install);
    await signIn(install, serverAt(install, url));
    const renamed = environment(install, table("tools.mcp.other", { url }));
    assert.match((await call(install, renamed, "other_token")).stderr, /tools login other/);

    const file = install.write(".mcp.json", JSON.stringify({ mcpServers: { s: { url } } }));
    const imported = ["--mcp-config", file, "--allow", `127.0.0.1:${port}`];
    assertWantsLogin(await call(install, imported, "s_token"));
    await signIn(install, imported);
    assert.match((await call(install, imported, "s_token")).stdout, /^got /);
  });
});

describe("the transports of an MCP server", () => {
  const NOTIFY = ["s_start-notification-stream", { interval: 1, count: 2 }];

  test("the SDK's SSE example works, declared or from a .mcp.json", async (install) => {
    const { url, port, child } = await exampleServer(install, "simpleSseServer");
    const file = install.write(
      ".mcp.json",
      JSON.stringify({ mcpServers: { s: { type: "sse", url } } }),
    );
    const imported = ["--mcp-config", file, "--allow", `127.0.0.1:${port}`];
    assert.match((await call(install, imported, ...NOTIFY)).stdout, /^Completed sending 2/);

    const mcp = await connect(install, serverAt(install, url));
    assert.match(await said(mcp, ...NOTIFY), /^Completed sending 2/);
    child.kill("SIGKILL");
    await until("it is missing", async () => /down/.test((await missing(mcp))["s_*"]));
    await exampleServer(install, "simpleSseServer", [], { PORT: port });
    await until("it is back", async () => !(await mcp.call(...NOTIFY)).isError);
  });

  test("a stream that the SDK's polling example closes is resumed", async (install) => {
    const { url, printed } = await exampleServer(install, "ssePollingExample");
    const { stdout, stderr } = await call(install, serverAt(install, url), "s_long-task");
    assert.equal(stdout, "Long task completed successfully!\n", stderr);
    assert.deepEqual(printed().match(/Starting long-task|Closing SSE/g), [
      "Starting long-task",
      "Closing SSE",
    ]);
  });

  test("input_required is followed, with only a requestState or with a question", async (install) => {
    const command = ["node", `${kit()}/upstream_stateless.mjs`, "rounds"];
    const flags = environment(install, table("tools.mcp.s", { command, run_in: "host" }));
    const answer = { action: "accept", content: { name: "Ada" } };
    const mcp = await connect(install, flags, HANDSHAKE, () => answer);
    assert.equal(await said(mcp, "s_later"), "xxx");
    assert.deepEqual(JSON.parse(await said(mcp, "s_ask")), answer);
  });
});

describe("the roots of an MCP server", () => {
  test("server-filesystem gets the workspace, unless it is given folders", async (install) => {
    const command = ["node", referenceServer("/kit", "filesystem")];
    const flags = environment(
      install,
      mount(kit(), "/kit"),
      table("tools.mcp.bare", { command }),
      table("tools.mcp.argument", { command: [...command, "/tmp"] }),
      table("tools.mcp.roots", { command, roots: ["/tmp"] }),
    );
    await install.output("echo hello >note", "-c", "c", ...flags);
    const read = (key) =>
      call(install, ["-c", "c"], `${key}_read_text_file`, { path: "/workspace/note" });
    assert.equal((await read("bare")).stdout, "hello\n");
    for (const key of ["argument", "roots"]) {
      const { stdout, stderr } = await read(key);
      assert.match(stdout + stderr, /Access denied.* not in \/tmp$/m);
    }
  });
});

describe("resources, prompts and questions of server-everything", () => {
  const QUESTION = "s_trigger-elicitation-request";
  const URI = "demo://resource/dynamic/text/1";
  const everything = () =>
    table("tools.mcp.s", {
      command: ["node", referenceServer(kit(), "everything")],
      run_in: "host",
    });
  const counts = async ({ client }) => ({
    resources: (await client.listResources()).resources.length > 0,
    prompts: (await client.listPrompts()).prompts.length > 0,
  });

  test("resources and prompts arrive in each era, and reads are recorded", async (install) => {
    const { url } = await exampleServer(install, "simpleStreamableHttp");
    const flags = environment(install, everything(), table("tools.mcp.sdk", { url }));
    await install.output("true", "-c", "c", ...flags);
    for (const era of ERAS) {
      const { client } = await connect(install, ["-c", "c", ...flags], era);
      const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
      const { resources } = await client.listResources();
      assert.match(await read(resources.find(({ uri }) => uri.startsWith("demo:")).uri), /\w/);
      assert.match(await read("file:///example/file1.txt"), /file 1/);
      assert.ok((await client.listResourceTemplates()).resourceTemplates.length > 0);
      assert.match(await read(URI), /^Resource 1/);
      await assert.rejects(read("none://such"), /no server that is granted lists/);

      const names = (await client.listPrompts()).prompts.map(({ name }) => name);
      assert.ok(names.includes("sdk_greeting-template"), String(names));
      const prompt = await client.getPrompt({ name: "s_args-prompt", arguments: { city: "Oslo" } });
      assert.match(prompt.messages[0].content.text, /Oslo/);
    }
    const reads = (await install.json("events", "c")).filter(({ type }) => type === "server_read");
    assert.equal(reads.length, 4 * ERAS.length);
  });

  test("none arrives without its grant, in the environment or in the token", async (install) => {
    const server = await serve(install);
    const grants = ["s_echo", "s_prompts"];
    const flags = environment(install, 'name = "e"\n', table("tools", { grants }), everything());
    const mcp = await connect(install, flags, HANDSHAKE, () => assert.fail("it was asked"));
    assert.deepEqual(await counts(mcp), { resources: false, prompts: true });
    await assert.rejects(mcp.client.readResource({ uri: URI }), /no server that is granted/);
    assertFailed(await mcp.call(QUESTION), "not_granted");
    assert.deepEqual([await declared(mcp), await missing(mcp)], [["s_echo"], {}]);

    const asking = table("tools", { ask: ["s_resources"] });
    const guarded = await connect(install, environment(install, asking, everything()));
    assert.deepEqual(await counts(guarded), { resources: false, prompts: true });
    assert.equal(await said(guarded, "s_echo", { message: "hi" }), "Echo: hi");

    await install.json("env", "apply", environment(install, 'name = "e"\n', everything())[1]);
    const acme = await server.as(
      "--tenant",
      "acme",
      "--environment",
      "e",
      "--grant",
      "s_resources",
    );
    const path = await acme.conversation("c", { environment: "e" });
    const limited = await connectOverHttp(install, acme, path);
    assert.deepEqual(await counts(limited), { resources: true, prompts: false });
    await assert.rejects(limited.client.getPrompt({ name: "s_simple-prompt" }), /no prompt/);
  });

  test("a call waits for a stateless client's answer over HTTP, until the daemon stops", async (install) => {
    const server = await serve(install);
    await install.json("env", "apply", environment(install, 'name = "e"\n', everything())[1]);
    const acme = await server.as("--tenant", "acme", "--environment", "e", "--grant", "s_*");
    const path = await acme.conversation("c", { environment: "e" });
    const ask = (answer) => connectOverHttp(install, acme, path, "the stateless era", answer);
    const answering = await ask(() => ({ action: "accept", content: { name: "Ada" } }));
    assert.match(await said(answering, QUESTION), /Name: Ada/);

    let isAsked = false;
    const silent = await ask(() => new Promise(() => (isAsked = true)));
    silent.call(QUESTION).catch(() => {});
    await until("the user is asked", () => isAsked);
    assert.equal((await install.run(["stop"])).status, 0);
  });

  for (const transport of ["stdio", "streamableHttp", "sse"]) {
    test(`a question over ${transport} reaches the user, or is cancelled`, async (install) => {
      const { url } = transport !== "stdio" && (await everythingOverHttp(install, 0, transport));
      const flags = url
        ? serverAt(install, transport === "sse" ? url.replace(/mcp$/, "sse") : url)
        : environment(install, everything());
      for (const era of [HANDSHAKE, "the stateless era"]) {
        const asked = [];
        const mcp = await connect(install, flags, era, ({ params }) => {
          asked.push(params.message);
          return { action: "accept", content: { name: "Ada" } };
        });
        assert.match(await said(mcp, QUESTION), /Name: Ada/, era);
        assert.match(asked.join("\n"), /^The server 's' asks: .*$/);
      }

      const { text } = await (await connect(install, flags)).call(QUESTION);
      assert.match(text, /cancelled.*\ncarrel: the server 's' had a question/s);
    });
  }
});

describe("edit_file in a file with mixed line ends", () => {
  test("edits within CRLF lines, and names the line ends otherwise", async (install) => {
    const mcp = await connect(install);
    await mcp.call("write_file", { path: "f", content: "a\r\nb\r\nc\nd\r\n" });
    const edit = (old_text, new_text) => mcp.call("edit_file", { path: "f", old_text, new_text });
    assert.match((await edit("a\nb", "A\nB")).text, /^Replaced 1/);
    assert.equal((await mcp.bash("cat f")).stdout, "A\r\nB\r\nc\nd\r\n");
    assert.match((await edit("B\nc\nd", "")).text, /CRLF/);
  });
});
