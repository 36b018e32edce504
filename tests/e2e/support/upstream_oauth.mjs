// An MCP server that is its own authorization server, for what the SDK's example lacks: refresh
// tokens, each of which works once, and a client that was registered by hand.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";

import { website } from "./boundary.mjs";
import { until } from "./install.mjs";

/**
 * `client` is the only `ID:SECRET` that it takes, and without one it registers clients. Its tool
 * `token` echoes the bearer token. A test may change `access` and `refresh` to revoke them.
 */
export async function oauthServer(install, { client, lifetime = 3600 } = {}) {
  const state = { issued: [], grants: [], refusals: 0 };
  const issue = () => state.issued[state.issued.push(randomBytes(16).toString("hex")) - 1];
  let challenge;

  function token({ headers, body }) {
    const form = Object.fromEntries(new URLSearchParams(body));
    if (client && headers.authorization !== `Basic ${btoa(client)}`)
      return [401, { error: "invalid_client" }];
    const isValid =
      form.grant_type === "refresh_token"
        ? form.refresh_token === state.refresh
        : createHash("sha256").update(form.code_verifier).digest("base64url") === challenge;
    state.refusals += isValid ? 0 : 1;
    if (!isValid || form.resource !== state.url) return [400, { error: "invalid_grant" }];
    state.grants.push(form.grant_type);
    Object.assign(state, { access: issue(), refresh: issue() });
    return [
      200,
      { access_token: state.access, refresh_token: state.refresh, expires_in: lifetime },
    ];
  }

  function mcp({ headers, body }) {
    if (headers.authorization !== `Bearer ${state.access}`)
      return [401, {}, { "www-authenticate": "Bearer" }];
    const { id, method } = JSON.parse(body || "{}");
    const result = {
      initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
      "tools/list": { tools: [{ name: "token", inputSchema: { type: "object" } }] },
      "tools/call": { content: [{ type: "text", text: `got ${state.access}` }] },
    }[method];
    return result ? [200, { jsonrpc: "2.0", id, result }] : [202];
  }

  const routes = {
    "/.well-known/oauth-authorization-server": () => [
      200,
      {
        authorization_endpoint: `${origin}/authorize`,
        token_endpoint: `${origin}/token`,
        registration_endpoint: client ? undefined : `${origin}/register`,
      },
    ],
    "/register": () => [201, { client_id: "registered" }],
    "/authorize"(_, query) {
      challenge = query.get("code_challenge");
      const location = `${query.get("redirect_uri")}?code=1&state=${query.get("state")}`;
      return [302, {}, { location }];
    },
    "/token": token,
    "/mcp": mcp,
    // The SSE transport takes no POST here, and so shows its challenge only to a GET.
    "/sse": ({ body }) => (body ? [405] : [401, {}, { "www-authenticate": "Bearer" }]),
  };
  const { port, requests } = await website(install, ({ url }, response) => {
    const { pathname, searchParams } = new URL(url, origin);
    const [status, body, headers] = routes[pathname]?.(requests.at(-1), searchParams) ?? [404];
    response.writeHead(status, headers).end(JSON.stringify(body));
  });
  const origin = `http://127.0.0.1:${port}`;
  return Object.assign(state, { port, requests, url: `${origin}/mcp` });
}

/** Runs `carrel tools login s`. `browse` gets the address that it prints, and its input. */
export async function login(install, flags, browse = (url) => fetch(url)) {
  const { child, ended } = install.start(["tools", ...flags, "login", "s"]);
  let printed = "";
  child.stderr.on("data", (chunk) => (printed += chunk));
  const address = () => /^(http:\S+)\n/m.exec(printed)?.[1];
  await until("it prints an address or ends", () => address() || child.exitCode !== null);
  if (address()) await browse(address(), child.stdin);
  return ended;
}

export async function signIn(...given) {
  const { status, stdout, stderr } = await login(...given);
  assert.deepEqual([status, stdout], [0, "signed in to s\n"], stderr);
}
