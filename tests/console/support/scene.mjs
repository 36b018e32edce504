import { agent, CONNECT, steps } from "../../e2e/support/agent.mjs";
import { mount, network } from "../../e2e/support/boundary.mjs";
import { until } from "../../e2e/support/install.mjs";
import { makeRepository } from "../../e2e/support/review.mjs";

export const askingFor = (kind, target, reason) => [
  "call",
  ["request_access", { kind, target, reason }],
];

/** Makes a conversation with the scripted agent, and returns its path. */
export async function withAgent({ install, server }, id, ...more) {
  const source = [...more, agent(install), CONNECT, network()].join("\n");
  await server.admin.ok("PUT", "/v1/environments/coding", source);
  return server.admin.conversation(id, { environment: "coding" });
}

/** Begins an interactive turn, and returns once a request waits. */
export async function untilAsked(client, path, prompt) {
  const headers = { accept: "text/event-stream" };
  const body = { prompt, interactive: true };
  await (await client.fetch("POST", `${path}/turns`, body, { headers })).body.cancel();
  return until("a request waits", async () => {
    return (await client.ok("GET", "/v1/approvals")).approvals[0];
  });
}

/** Serves the sandbox's /workspace on its port 8000. */
export const serveWorkspace = (client, path) =>
  client.exec(
    path,
    "python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &\n" +
      "until curl -so /dev/null 127.0.0.1:8000; do sleep 0.05; done",
  );

export const runTurn = (client, path, ...each) =>
  client.ok("POST", `${path}/turns`, { prompt: steps(...each) });

/** Makes the repository "repo", and returns the part of an environment that mounts it for review. */
export async function reviewMount(install, target = "/repo", script = ":") {
  await makeRepository(install, script);
  return mount(install.path("repo"), target, 'mode = "review"');
}
