// Another machine: Debian's sshd, started for each connection in a network namespace with no route
// anywhere, and with accounts of its own. It needs root.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";

import { descendants, isRunning, procFile } from "./processes.mjs";

const WORKER = 61235;
const ENTER = `mount --bind passwd /etc/passwd && mount --bind shadow /etc/shadow &&
  mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$0" -i -f "$PWD/config"`;

function passLate(from, to, delayMs) {
  from.on("data", (chunk) => setTimeout(() => to.write(chunk), delayMs));
  from.on("end", () => setTimeout(() => to.end(), delayMs));
  to.on("error", () => {});
}

export class OtherMachine {
  /** While it is set, connections are closed at once. */
  isDown = false;
  connections = 0;
  #servers = new Set();
  #listener = net.createServer({ pauseOnConnect: true, noDelay: true }, (socket) =>
    this.#accept(socket),
  );

  /** `account` is "root" or "worker". `programs` is a folder that may hold sshd. */
  static async start(programs, account, { roundTripMs = 0 } = {}) {
    const machine = Object.assign(new OtherMachine(), { account, roundTripMs });
    machine.sshd = ["/usr/sbin/sshd", path.join(programs, "sshd")].find(fs.existsSync);
    machine.folder = fs.mkdtempSync("/var/tmp/carrel-remote-");
    await once(machine.#listener.listen(0, "127.0.0.1"), "listening");
    machine.#furnish();
    return machine;
  }

  #furnish() {
    fs.chmodSync(this.folder, 0o755);
    const id = this.account === "root" ? 0 : WORKER;
    fs.mkdirSync(this.path("home"));
    fs.chownSync(this.path("home"), id, id);
    const accounts = [
      `${this.account}:*:${id}:${id}::${this.path("home")}:/bin/sh`,
      "sshd:*:61236:65534::/run/sshd:/bin/false",
    ];
    fs.writeFileSync(this.path("passwd"), `${accounts.join("\n")}\n`);
    fs.writeFileSync(this.path("shadow"), `${this.account}:*:::::::\n`);
    for (const name of ["host-key", "key"]) this.newKey(name);
    fs.writeFileSync(this.path("known"), `machine ${fs.readFileSync(this.path("host-key.pub"))}`);
    this.configure();
  }

  path(name) {
    return path.join(this.folder, name);
  }

  newKey(name) {
    fs.rmSync(this.path(name), { force: true });
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", this.path(name)]);
    return this.path(name);
  }

  /** Further lines for sshd's settings. */
  configure(...lines) {
    const usual = [
      `HostKey ${this.path("host-key")}`,
      `AuthorizedKeysFile ${this.path("key.pub")}`,
      "StrictModes no",
      "UsePAM no",
    ];
    fs.writeFileSync(this.path("config"), [...lines, ...usual, ""].join("\n"));
  }

  get port() {
    return this.#listener.address().port;
  }

  get host() {
    return `${this.account}@127.0.0.1`;
  }

  options(key = this.path("key")) {
    const settings = [
      `Port=${this.port}`,
      "HostKeyAlias=machine",
      `UserKnownHostsFile=${this.path("known")}`,
      "IdentitiesOnly=yes",
    ];
    return ["-F", "none", "-i", key, ...settings.flatMap((each) => ["-o", each])];
  }

  /** The lines of an environment file that put its sandboxes here. They must come before any table. */
  setting(options = this.options()) {
    return `provider = "other"\nproviders.other = { kind = "ssh", host = "${this.host}", options = ${JSON.stringify(options)} }\n`;
  }

  #accept(socket) {
    socket.on("error", () => {});
    if (this.isDown) return void socket.destroy();
    this.connections++;
    const stream = this.roundTripMs > 0 ? "pipe" : socket;
    const server = spawn("unshare", ["--net", "--mount", "sh", "-c", ENTER, this.sshd], {
      cwd: this.folder,
      stdio: [stream, stream, "ignore"],
    });
    this.#servers.add(server.on("exit", () => this.#servers.delete(server)));
    if (stream === socket) return void socket.destroy();
    passLate(socket.resume(), server.stdin, this.roundTripMs / 2);
    passLate(server.stdout, socket, this.roundTripMs / 2);
  }

  /** The processes of sshd, and with `all` whatever they have started. */
  processes(all = false) {
    const started = [...this.#servers].flatMap(({ pid }) => [pid, ...descendants(pid)]);
    return started.filter((pid) => all || procFile(pid, "comm") === "sshd\n");
  }

  /** Each carrel-host that runs from this machine's home, and all beneath it, even if sshd has gone. */
  hosted() {
    const isHost = (pid) =>
      procFile(pid, "cmdline").startsWith(this.path("home")) && isRunning(pid);
    const hosts = fs
      .readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .map(Number)
      .filter(isHost);
    return [...new Set(hosts.flatMap((pid) => [pid, ...descendants(pid)]))];
  }

  signal(pids, name) {
    for (const pid of pids.filter(isRunning)) {
      try {
        process.kill(pid, name);
      } catch {
        // It has just ended by itself.
      }
    }
  }

  /** The names in one of the provider's folders, over every install that has come here. */
  stored(kind) {
    const base = this.path("home/.local/state/carrel-host");
    const namesIn = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);
    return namesIn(base).flatMap((install) => namesIn(path.join(base, install, "sandboxes", kind)));
  }

  eraseState() {
    execFileSync("rm", ["-rf", this.path("home/.local")]);
  }

  close() {
    this.#listener.close();
    this.signal([...this.processes(true), ...this.hosted()], "SIGKILL");
    fs.rmSync(this.folder, { recursive: true, force: true, maxRetries: 20 });
  }
}
