import https from "node:https";
import net from "node:net";

import { listening } from "./boundary.mjs";

/** Serves the repositories in the install's folder over git://, pushes too. Returns the port. */
export function gitServer(install) {
  const daemon = ["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack"];
  const argv = [...install.user.prefix, ...daemon, `--base-path=${install.folder}`];
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    const child = install.spawn(argv, { stdio: ["pipe", "pipe", "ignore"] });
    socket.pipe(child.stdin.on("error", () => {}));
    child.stdout.pipe(socket);
  });
  return listening(install, server);
}

/** Serves them over HTTPS with git's own backend, to a client that sends `authorization`. */
export function gitOverHttps(install, tls, authorization) {
  const server = https.createServer(tls, (request, response) => {
    if (request.headers.authorization !== authorization)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    const [path, query = ""] = request.url.split("?");
    const child = install.spawn([...install.user.prefix, "git", "http-backend"], {
      stdio: ["pipe", "pipe", "ignore"],
      env: {
        GIT_PROJECT_ROOT: install.folder,
        GIT_HTTP_EXPORT_ALL: "1",
        REMOTE_USER: "tester",
        PATH_INFO: path,
        QUERY_STRING: query,
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers["content-type"] ?? "",
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
      },
    });
    request.pipe(child.stdin.on("error", () => {}));
    const chunks = [];
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.on("close", () => {
      const whole = Buffer.concat(chunks);
      const end = whole.indexOf("\r\n\r\n");
      const lines = whole.subarray(0, end).toString().split("\r\n");
      const { Status = "200", ...headers } = Object.fromEntries(
        lines.map((each) => each.split(": ")),
      );
      response.writeHead(parseInt(Status), headers).end(whole.subarray(end + 4));
    });
  });
  return listening(install, server);
}
