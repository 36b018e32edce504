import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";

import { onHost } from "./images.mjs";

/** Listens on a free port of loopback until the test ends, and returns that port. */
export async function listening(install, server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  install.cleanUps.push(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** A web server that keeps what it was asked, as `{ url, headers, body }`. */
export async function website(install, answer = (_, response) => response.end("served\n"), tls) {
  const requests = [];
  const handle = async (request, response) => {
    let body = "";
    for await (const chunk of request.on("error", () => {})) body += chunk;
    requests.push({ url: request.url, headers: request.headers, body });
    answer(request, response);
  };
  const quietly = (...exchange) => handle(...exchange).catch(() => {});
  const server = tls ? https.createServer(tls, quietly) : http.createServer(quietly);
  return { server, requests, port: await listening(install, server) };
}

/** A certificate for these names, which only a daemon that is started afterwards trusts. */
export async function trustedCertificate(install, ...names) {
  await onHost(
    install,
    `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
       -addext subjectAltName=${names.map((name) => `DNS:${name}`)} -keyout key.pem -out cert.pem`,
  );
  install.env.SSL_CERT_FILE = install.path("cert.pem");
  return {
    cert: fs.readFileSync(install.path("cert.pem")),
    key: fs.readFileSync(install.path("key.pem")),
  };
}

/** Every name that a test uses leads to loopback, so that the daemon looks none up. */
export function network(...allow) {
  const hosts = ["app", "other", "db", "api"].map((name) => `"${name}.test" = "127.0.0.1"`);
  return `[network]\nallow = ${JSON.stringify(allow)}\nhosts = { ${hosts} }\n`;
}

export function mount(source, target, more = "") {
  return `[[mounts]]\nsource = "${source}"\ntarget = "${target}"\n${more}\n`;
}

/** Writes an environment file, and returns the flags that use it. */
export const environment = (install, ...parts) => ["-e", install.write("env.toml", parts.join(""))];

/** The denials of a result, each as its target and what else is true of it. */
export const denied = ({ denials }) =>
  denials.map(
    ({ target, quiet, resolved }) =>
      target + (quiet ? " quiet" : "") + (resolved ? " resolved" : ""),
  );
