import assert from "node:assert/strict";
import { randomUUID, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { buffer } from "node:stream/consumers";

import { onHost } from "./images.mjs";
import { PROGRAMS, until } from "./install.mjs";

export const USER = "ada";
export const PASSWORD = "open:sésame";
export const LOGIN = `${USER}:${PASSWORD}`;

const base64 = (text) => Buffer.from(text).toString("base64");

/** Serves HTTP on a free port of loopback, and returns HOST:PORT. */
export async function listen(install, handle) {
  const server = http.createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  install.cleanUps.push(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

/** Starts docker-registry with these settings added, and returns HOST:PORT. */
export async function startRegistry(install, { auth, tls } = {}) {
  const settings = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: install.path("registry") } },
    http: { addr: "127.0.0.1:0", tls },
    auth,
  };
  const path = install.write("registry.yml", JSON.stringify(settings));
  const child = install.spawn([...install.user.prefix, "docker-registry", "serve", path], {
    env: { PATH: `${PROGRAMS}:${install.env.PATH}` },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  return until("the registry listens", () => {
    assert.equal(child.exitCode, null, log);
    return log.match(/listening on (127\.0\.0\.1:\d+)\D/)?.[1];
  });
}

export async function push(install, layout, reference, ...flags) {
  const source = layout.writeTo(install, randomUUID());
  const copy = "skopeo --insecure-policy copy -q --all --preserve-digests --dest-tls-verify=false";
  await onHost(
    install,
    `${copy} --authfile none.json ${flags.join(" ")} oci:${source} docker://${reference}`,
  );
  return reference;
}

export async function selfSigned(install) {
  await onHost(
    install,
    `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
       -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem`,
  );
  return { certificate: install.path("certificate.pem"), key: install.path("key.pem") };
}

export async function basicAuthentication(install) {
  await onHost(install, `htpasswd -Bbc -C 4 htpasswd ${USER} ${PASSWORD}`);
  return { htpasswd: { realm: "test", path: install.path("htpasswd") } };
}

/** Starts a token server. Anyone may pull from public/, and LOGIN may do anything. */
export async function tokenAuthentication(install) {
  const { certificate, key } = await selfSigned(install);
  const x5c = [new X509Certificate(fs.readFileSync(certificate)).raw.toString("base64")];
  const signer = { key: fs.readFileSync(key), dsaEncoding: "ieee-p1363" };
  const host = await listen(install, (request, response) => {
    const query = new URL(request.url, "http://tokens").searchParams;
    const given = request.headers.authorization;
    if (given && given !== `Basic ${base64(LOGIN)}`) return response.writeHead(401).end();
    const access = query
      .getAll("scope")
      .map((scope) => scope.split(":"))
      .filter(([, name, actions]) => given || (name.startsWith("public/") && actions === "pull"))
      .map(([type, name, actions]) => ({ type, name, actions: actions.split(",") }));
    const claims = { iss: "tokens", aud: query.get("service"), exp: 2 ** 32, access };
    const signed = [{ typ: "JWT", alg: "ES256", x5c }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const signature = sign("sha256", Buffer.from(signed), signer).toString("base64url");
    response.end(JSON.stringify({ token: `${signed}.${signature}` }));
  });
  const realm = `http://${host}/token`;
  return {
    token: { realm, service: "the registry", issuer: "tokens", rootcertbundle: certificate },
  };
}

/** Writes Docker's credential file, and returns the variable that names it. */
export function dockerConfig(install, settings) {
  install.write("config.json", JSON.stringify(settings));
  return { DOCKER_CONFIG: install.folder };
}

export const loggedIn = (install, host, login = LOGIN) =>
  dockerConfig(install, { auths: { [host]: { auth: base64(login) } } });

/**
 * Stands in front of a registry. `meddle({ request, response, status, headers, body })` has the
 * registry's answer, and returns something true if it has answered in its place.
 */
export function startProxy(install, registry, meddle) {
  return listen(install, async (request, response) => {
    const asked = http.get(`http://${registry}${request.url}`, {
      headers: request.headers,
      agent: false,
    });
    const [answer] = await once(asked, "response");
    const { statusCode: status, headers } = answer;
    const body = await buffer(answer);
    if (!meddle({ request, response, status, headers, body })) {
      response.writeHead(status, headers).end(body);
    }
  });
}
