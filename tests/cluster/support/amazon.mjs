// A stand-in for what SeaweedFS does not show of Amazon's S3: slow completions, credentials that
// expire, and the two servers that give a role's credentials. It checks no signature.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";

export const ROLE = "arn:aws:iam::000000000000:role/carrel";

const errorOf = (code) => `<Error><Code>${code}</Code></Error>`;

export class AmazonStandIn {
  objects = new Map();
  /** From each key's id to its session token, for as long as it is valid. */
  sessions = new Map();
  /** What STS and the container's agent accept. */
  identity = "first-token";
  /** Runs when a part has been stored. */
  afterPart = () => {};
  /** Runs when a completion's status has been sent, before its object is stored. */
  beforeResult = async () => {};
  completions = 0;
  #uploads = new Map();
  #server = http.createServer(async (request, response) =>
    this.#answer(request, await buffer(request), response),
  );

  static async start() {
    const standIn = new AmazonStandIn();
    await once(standIn.#server.listen(0, "127.0.0.1"), "listening");
    standIn.port = standIn.#server.address().port;
    standIn.url = `http://127.0.0.1:${standIn.port}`;
    return standIn;
  }

  newSession() {
    const [id, token] = [randomUUID(), randomUUID()];
    this.sessions.set(id, token);
    return { id, token };
  }

  #answer(request, body, response) {
    const { pathname, searchParams } = new URL(request.url, this.url);
    const reply = (status, text) => response.writeHead(status).end(text);
    if (pathname === "/") return reply(...this.#assumeRole(new URLSearchParams(`${body}`)));
    if (pathname === "/agent") return reply(...this.#askAgent(request.headers.authorization));
    const [, id] = /Credential=([^/]*)/.exec(request.headers.authorization) ?? [];
    const token = request.headers["x-amz-security-token"];
    if (!token) return reply(403, errorOf("AccessDenied"));
    if (this.sessions.get(id) !== token) return reply(400, errorOf("ExpiredToken"));

    if (searchParams.has("uploads")) {
      const upload = randomUUID();
      this.#uploads.set(upload, []);
      return reply(200, `<UploadId>${upload}</UploadId>`);
    }
    if (searchParams.has("uploadId")) {
      const parts = this.#uploads.get(searchParams.get("uploadId"));
      if (!parts) return reply(404, errorOf("NoSuchUpload"));
      if (request.method === "PUT") {
        parts[searchParams.get("partNumber") - 1] = body;
        this.afterPart();
        return response.writeHead(200, { etag: '"part"' }).end();
      }
      this.#uploads.delete(searchParams.get("uploadId"));
      return request.method === "POST" ? this.#complete(pathname, parts, response) : reply(204);
    }
    if (request.method === "PUT") this.objects.set(pathname, body);
    if (!this.objects.has(pathname)) return reply(404, errorOf("NoSuchKey"));
    if (request.method === "DELETE") this.objects.delete(pathname);
    return reply(200, request.method === "GET" ? this.objects.get(pathname) : "");
  }

  async #complete(pathname, parts, response) {
    this.completions++;
    response.writeHead(200).write('<?xml version="1.0" encoding="UTF-8"?>\n');
    const blanks = setInterval(() => response.write(" "), 5000);
    response.on("close", () => clearInterval(blanks));
    await this.beforeResult(response);
    this.objects.set(pathname, Buffer.concat(parts));
    response.end("<CompleteMultipartUploadResult></CompleteMultipartUploadResult>");
  }

  #assumeRole(form) {
    const given = ["Action", "Version", "RoleArn", "WebIdentityToken"].map((each) =>
      form.get(each),
    );
    if (`${given}` !== `AssumeRoleWithWebIdentity,2011-06-15,${ROLE},${this.identity}`)
      return [400, errorOf("InvalidIdentityToken")];
    const { id, token } = this.newSession();
    const keys = `<AccessKeyId>${id}</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey>`;
    return [200, `<Credentials>${keys}<SessionToken>${token}</SessionToken></Credentials>`];
  }

  #askAgent(authorization) {
    if (authorization !== this.identity) return [403, "{}"];
    const { id, token } = this.newSession();
    return [200, JSON.stringify({ AccessKeyId: id, SecretAccessKey: "made-up", Token: token })];
  }

  close() {
    this.#server.close().closeAllConnections();
  }
}
