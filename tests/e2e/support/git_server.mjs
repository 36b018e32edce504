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
