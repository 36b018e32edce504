import assert from "node:assert/strict";
import { once } from "node:events";

import { activate, agent, CONNECT, connecting, steps } from "./support/agent.mjs";
import { COUNTER, environment, ownNames, push, versioned } from "./support/bundles.mjs";
import { ORDINARY, testAs } from "./support/install.mjs";
import { connect, connectOverHttp } from "./support/mcp.mjs";
import { assertError, dial, serve, terminal } from "./support/server.mjs";

const pathOf = (id) => `/v1/conversations/${id}`;

async function succeeds(running) {
  const result = await running;
  assert.equal(result.status, 0, result.stdout + result.stderr);
}

async function callOnce(connection, tool, given) {
  const mcp = await connection;
  const result = await mcp.call(tool, given);
  assert.ok(!result.isError, result.text);
  await mcp.client.close();
}

const preview =
  (rest) =>
  async ({ api, id }) =>
    assertError(await api.call("GET", `${pathOf(id)}/ports/8000${rest}`), 502, "port_closed");

/**
 * Every way to a sandbox, under the name of its command or operation. Each opens the conversation
 * `id`. One that opens another conversation returns that one's id.
 */
const COMMAND_DOORS = {
  exec: ({ install, id }) => install.output("true", "-c", id),
  shell: ({ install, id }) => succeeds(install.run(["shell", "-c", id], { input: "exit\n" })),
  mcp: ({ install, id }) => callOnce(connect(install, ["-c", id]), "bash", { command: "true" }),
  cp: ({ install, id }) => succeeds(install.run(["cp", "equipped.toml", `${id}:/workspace`])),
  tools: ({ install, id }) => succeeds(install.run(["tools", "-c", id, "call", "app_version"])),
  run: ({ install, id }) => succeeds(install.run(["run", "-c", id, steps()])),
  activate: ({ install, id }) =>
    succeeds(activate(install, [], { conversation: id, prompt: steps() })),
  // A host would change the tools' descriptions, and this path is refused once the sandbox runs.
  allow: async ({ install, id }) =>
    assert.match((await install.run(["allow", id, "/workspace"])).stderr, /in no mount/),
  async port({ install, id }) {
    const forward = install.start(["port", id, "0:8000"]);
    const [line] = await once(forward.child.stdout, "data");
    const connection = await dial(install, Number(/:(\d+)\n$/.exec(line)[1]));
    await connection.closed;
    forward.child.kill("SIGINT");
    await forward.ended;
  },
  async fork({ install, id, unused }) {
    await install.json("fork", id, unused);
    await install.output("true", "-c", unused);
    return unused;
  },
};

const OPERATION_DOORS = {
  exec: ({ api, id }) => api.exec(pathOf(id), "true"),
  readFile: ({ api, id }) => api.ok("GET", `${pathOf(id)}/files?path=/etc/passwd`),
  writeFile: ({ api, id }) => api.ok("PUT", `${pathOf(id)}/files?path=/workspace/a`, "a"),
  deleteFile: async ({ api, id }) =>
    assertError(await api.call("DELETE", `${pathOf(id)}/files?path=/tmp/a`), 404, "not_found"),
  allow: async ({ api, id }) =>
    assertError(
      await api.call("POST", `${pathOf(id)}/allow`, { target: "/workspace" }),
      400,
      "invalid_request",
    ),
  getLog: async ({ api, id }) =>
    assertError(await api.call("GET", `${pathOf(id)}/log?service=db&wake=true`), 404, "not_found"),
  listFolder: ({ api, id }) => api.ok("GET", `${pathOf(id)}/folder`),
  terminal: async ({ api, id }) => (await terminal(api, pathOf(id), "?command=true")).closed,
  previewPort: preview(""),
  previewPortPath: preview("/page"),
  mcp: ({ install, api, id }) =>
    callOnce(connectOverHttp(install, api, pathOf(id)), "read_file", { path: "/etc/passwd" }),
  // The environment has a server in the sandbox, which has to be asked.
  listTools: ({ api, id }) => api.ok("GET", `${pathOf(id)}/tools`),
  callTool: ({ api, id }) => api.ok("POST", `${pathOf(id)}/tools/app_version`, {}),
  activateTurn: ({ api, id }) => api.ok("POST", `${pathOf(id)}/turns`, { prompt: steps() }),
  async answerCall({ api, id }) {
    const prompt = steps(connecting("mail"));
    const { pending } = await api.ok("POST", `${pathOf(id)}/turns`, { prompt });
    await api.ok("POST", `${pathOf(id)}/sleep`);
    await api.ok("POST", `${pathOf(id)}/calls/${pending[0].call}/result`, { result: "connected" });
  },
  async fork({ api, id, unused }) {
    await api.ok("POST", `${pathOf(id)}/fork`, { id: unused });
    await api.exec(pathOf(unused), "true");
    return unused;
  },
};

const DOORS = [
  ...Object.entries(COMMAND_DOORS).map(([name, open]) => [`carrel-${name}`, open]),
  ...Object.entries(OPERATION_DOORS).map(([name, open]) => [`http-${name}`, open]),
  [
    "remote-cli",
    ({ install, api, id }) =>
      succeeds(install.run(["exec", "-c", id, "--", "true"], { env: api.env })),
  ],
];

// These need a job or a real harness, and then take the same way as exec.
const DOORS_OF_OTHER_TESTS = "agent, logs, interpreter install";

const COMMANDS_THAT_WAKE_NOTHING = `df, prune, backup, restore, attach, jobs, kill, harness rm,
  ls, show, notices, sleep, reset, rm, events, denials, approvals, approve, deny, gc, connections,
  console, nodes, drain, migrate, status, stop, serve, doctor, turns, cancel, harness install, harness ls,
  diff, apply, discard, undo,
  snapshot create, snapshot ls, snapshot restore, snapshot rm,
  secret set, secret ls, secret rm, env apply, env check, env ls, env rm,
  image pull, image build, image export, image import, image commit, image ls, image rm,
  bundle push, bundle sign, bundle export, bundle ls, bundle rm,
  token create, token ls, token revoke, e2b env`;

const OPERATIONS_THAT_WAKE_NOTHING = `
  putConversation, getConversation, deleteConversation, sleep, reset, commitImage,
  listChanges, getPatch, applyChanges, discardChanges, undoTurn,
  createSnapshot, listSnapshots, restoreSnapshot, deleteSnapshot,
  listNotices, acknowledgeNotices, listEvents, listDenials, followMcpSession, endMcpSession,
  listConnections,
  listTurns, getTurn, cancelTurn, getUsage, listCellPictures, createPreview, listJobs, stopJob,
  listCodeContexts, deleteCodeContext, restartCodeContext, interruptCodeContext`;

testAs(
  ORDINARY,
  "promise 5: tools belong to the environment, not to the caller",
  async (install) => {
    let server = await serve(install);
    const bundles = [
      { name: "app", digest: await push(install, versioned("app", "one")) },
      { name: "counter", digest: await push(install, COUNTER) },
    ].map((each) => ({ ...each, mounted: true, reason: null }));
    await environment(
      install,
      "equipped",
      'bundles = { app = "app", counter = "counter" }',
      'tools.optional = ["connect"]',
      agent(install),
      CONNECT,
    );

    const moments = {
      async "when new"() {
        for (const [id] of DOORS) await server.admin.conversation(id, { environment: "equipped" });
      },
      async "after a reset"() {
        for (const [id] of DOORS) await server.admin.ok("POST", `${pathOf(id)}/reset`);
      },
      async "after a restart"() {
        await succeeds(install.run(["stop"]));
        await server.ended;
        server = await serve(install);
      },
    };
    let forks = 0;
    let firstTools;
    for (const [moment, bringAbout] of Object.entries(moments)) {
      await bringAbout();
      const api = server.admin;
      for (const [id, open] of DOORS) {
        const where = `${id}, ${moment}`;
        assert.notEqual((await api.ok("GET", pathOf(id))).state, "running", where);
        const unused = `fork-${++forks}`;
        const opened = await open({ install, api, id, unused });
        const path = pathOf(opened === unused ? unused : id);

        // This wakes nothing, so it shows what the door did.
        const woken = await api.ok("GET", path);
        assert.deepEqual([woken.state, woken.bundles], ["running", bundles], where);
        const seen = await api.exec(path, "ls /opt/tools; app-version");
        assert.deepEqual(
          [seen.stdout, seen.generation],
          ["app\ncounter\none\n", woken.generation],
          where,
        );
        const { tools, missing_tools } = await api.ok("GET", `${path}/tools`);
        assert.deepEqual(
          [ownNames(tools), missing_tools.map(({ name }) => name)],
          [["app_version", "counter_count"], ["connect"]],
          where,
        );
        assert.deepEqual(tools, (firstTools ??= tools), where);
      }
    }
  },
);

testAs(
  ORDINARY,
  "every command and operation is a tested door, or wakes nothing",
  async (install) => {
    const assertClassified = (found, doors, others) =>
      assert.deepEqual(
        found.sort(),
        [...Object.keys(doors), ...others.split(",").map((name) => name.trim())].sort(),
      );
    const { stdout } = await install.run(["help"]);
    const commands = stdout.match(/^ {2}(?!carrel )\S.*/gm);
    assertClassified(
      commands.map((line) => line.trim().split(/ {2,}/)[0]),
      COMMAND_DOORS,
      `${COMMANDS_THAT_WAKE_NOTHING}, ${DOORS_OF_OTHER_TESTS}`,
    );

    const { paths } = await (await serve(install)).admin.ok("GET", "/openapi.json");
    const operations = Object.entries(paths)
      .filter(([path]) => path.startsWith(pathOf("{id}")))
      .flatMap(([, methods]) => Object.values(methods).map(({ operationId }) => operationId));
    assertClassified(
      operations,
      OPERATION_DOORS,
      `${OPERATIONS_THAT_WAKE_NOTHING}, runCode, createCodeContext`,
    );
  },
);
