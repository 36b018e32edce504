// Each door, as the same few calls. They are plain requests, since the clients' own start-up would
// take most of the run. A call resolves with `{ error }` if it failed, and has in `told` the reasons
// of the notices that the door's audience was given.
import { spawn } from "node:child_process";
import http from "node:http";

import { watch } from "../e2e/support/install.mjs";

const REASON = /sandbox_re(?:started|set)/g;
const reasonsIn = (text) => text.match(REASON) ?? [];

const STATELESS = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};
const toolCall = (name, given) =>
  JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name, arguments: given, _meta: STATELESS },
  });

function fromToolResponse(text) {
  const { result, error } = JSON.parse(text);
  const content = result?.structuredContent ?? {};
  const told = reasonsIn(result?.content[0].text ?? "");
  if (error || content.error) return { error: text, told };
  return { status: content.exit_code, stdout: content.stdout, told };
}

function fromResult(result) {
  if (result.error) return { error: JSON.stringify(result.error) };
  const told = result.notices.map((notice) => notice.reason);
  return { status: result.exit_code, stdout: result.stdout, told };
}

export class Doors {
  constructor(site, token) {
    this.site = site;
    this.token = token;
    this.agent = new http.Agent({ keepAlive: true });
    this.all = {
      http: this.http(),
      cli: this.cli(),
      mcp: this.mcp(),
      stdio: this.stdio(),
      e2b: this.e2b(),
    };
  }

  closeConnections() {
    this.agent.destroy();
  }

  request(method, path, body, headers, signal) {
    return new Promise((resolve) => {
      const failed = (error) => resolve({ error: error.message });
      const sent = http.request({
        host: "127.0.0.1",
        port: this.site.port,
        agent: this.agent,
        headers: { authorization: `Bearer ${this.token}`, ...headers },
        ...{ method, path, signal },
      });
      sent.on("error", failed).on("response", (response) =>
        response.toArray().then((chunks) => {
          const bytes = Buffer.concat(chunks);
          const reply = { code: response.statusCode, bytes, text: bytes.toString() };
          resolve(reply.code < 300 ? reply : { ...reply, error: `${reply.code} ${reply.text}` });
        }, failed),
      );
      sent.end(body?.constructor === Object ? JSON.stringify(body) : body);
    });
  }

  /** While our daemon may be down, it uses CARREL_URL, or it would start one of its own. */
  async command(args, input, signal) {
    const { install, port } = this.site;
    const env = { CARREL_URL: `http://127.0.0.1:${port}`, CARREL_TOKEN: this.token };
    const useSocket = !this.site.mayLoseDaemon;
    const child = spawn(install.program, args, {
      cwd: install.folder,
      env: useSocket ? install.env : env,
      stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe"],
      uid: install.user.uid,
      gid: install.user.gid,
    });
    signal?.addEventListener("abort", () => child.kill("SIGKILL"));
    const { ended } = watch(child);
    child.stdin?.end(input);
    return ended;
  }

  http() {
    const at = (id) => `/v1/conversations/${id}`;
    return {
      audience: "user",
      make: (id, environment) => this.request("PUT", at(id), { environment }),
      find: (id) => this.request("GET", at(id)),
      sleep: (id) => this.request("POST", `${at(id)}/sleep`),
      reset: (id) => this.request("POST", `${at(id)}/reset`),
      remove: (id) => this.request("DELETE", at(id)),
      put: (id, name, text) => this.request("PUT", `${at(id)}/files?path=${name}`, text),
      run: async (id, script, signal) => {
        const argv = ["sh", "-c", script];
        const reply = await this.request("POST", `${at(id)}/exec`, { argv }, {}, signal);
        if (reply.error) return reply;
        const result = JSON.parse(reply.text);
        const ids = result.notices.map((notice) => notice.id);
        if (ids.length > 0) await this.request("POST", `${at(id)}/notices/ack`, { ids });
        return fromResult(result);
      },
    };
  }

  cli() {
    const plain = async (...args) => {
      const { status, stderr } = await this.command(args);
      const code = stderr.includes("not_found") ? 404 : undefined;
      return status === 0 ? {} : { error: stderr, code };
    };
    return {
      audience: "user",
      sleep: (id) => plain("sleep", id),
      reset: (id) => plain("reset", id),
      remove: (id) => plain("rm", id),
      run: async (id, script, signal) => {
        const args = ["exec", "--json", ...(id ? ["-c", id] : []), "--", "sh", "-c", script];
        const { status, stdout, stderr } = await this.command(args, undefined, signal);
        if (!stdout.endsWith("\n")) return { error: `${status} ${stderr}` };
        const result = fromResult(JSON.parse(stdout.split("\n")[0]));
        // What a script would believe.
        if (result.error) return status === 0 ? { status } : result;
        return status === 125 ? { ...result, error: stderr } : { ...result, status };
      },
    };
  }

  mcp() {
    const call = async (id, name, given, signal) => {
      const headers = {
        accept: "application/json, text/event-stream",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": name,
      };
      const path = `/v1/conversations/${id}/mcp`;
      const reply = await this.request("POST", path, toolCall(name, given), headers, signal);
      return reply.error ? reply : fromToolResponse(reply.text);
    };
    return {
      audience: "model",
      run: (id, command, signal) => call(id, "bash", { command }, signal),
      put: (id, name, content) => call(id, "write_file", { path: `/workspace/${name}`, content }),
    };
  }

  stdio() {
    return {
      audience: "model",
      run: async (id, command, signal) => {
        const line = `${toolCall("bash", { command })}\n`;
        const { stdout, stderr } = await this.command(["mcp", "-c", id], line, signal);
        return stdout.endsWith("\n") ? fromToolResponse(stdout) : { error: `none: ${stderr}` };
      },
    };
  }

  e2b() {
    const passes = new Map();
    const control = (method, path, body, more) =>
      this.request(method, path, body, { "x-api-key": this.token, ...more });
    const inside = async (id, path, body, type, signal) => {
      const headers = {
        authorization: "Basic dXNlcjo=",
        "content-type": type,
        "e2b-sandbox-id": id,
        "x-access-token": passes.get(id),
      };
      const reply = await this.request("POST", path, body, headers, signal);
      return { ...reply, told: reply.error ? reasonsIn(reply.error) : [] };
    };
    return {
      audience: "key",
      /** With the same `key`, a repeat finds the sandbox that a lost answer was about. */
      create: async (key, templateID) => {
        const body = { templateID, timeout: 3600 };
        const reply = await control("POST", "/sandboxes", body, { "idempotency-key": key });
        if (reply.error) return reply;
        const { sandboxID, envdAccessToken } = JSON.parse(reply.text);
        passes.set(sandboxID, envdAccessToken);
        return { id: sandboxID };
      },
      remove: (id) => (passes.delete(id), control("DELETE", `/sandboxes/${id}`)),
      put: (id, name, text) =>
        inside(id, `/files?path=/workspace/${name}`, text, "application/octet-stream"),
      run: async (id, script, signal) => {
        const message = Buffer.from(
          JSON.stringify({ process: { cmd: "/bin/sh", args: ["-c", script] } }),
        );
        const head = Buffer.alloc(5);
        head.writeUInt32BE(message.length, 1);
        const body = Buffer.concat([head, message]);
        const type = "application/connect+json";
        const reply = await inside(id, "/process.Process/Start", body, type, signal);
        return reply.error ? reply : fromProcessStream(reply.bytes);
      },
    };
  }
}

function fromProcessStream(bytes) {
  const result = { stdout: "", told: [] };
  for (let at = 0; at < bytes.length; at += 5 + bytes.readUInt32BE(at + 1)) {
    const { event, error } = JSON.parse(
      bytes.subarray(at + 5, at + 5 + bytes.readUInt32BE(at + 1)),
    );
    const text = (stream) => Buffer.from(event?.data?.[stream] ?? "", "base64").toString();
    result.stdout += text("stdout");
    result.told.push(...reasonsIn(text("stderr") + (error?.message ?? "")));
    if (event?.end) result.status = event.end.exitCode ?? 0;
    if (error) result.error = error.message;
  }
  return result;
}
