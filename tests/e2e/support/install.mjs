import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";
import { setImmediate as afterInput, setTimeout as pause } from "node:timers/promises";

import { dropPersonalSettings } from "./host.mjs";

dropPersonalSettings();

export const PROGRAMS = process.env.CARREL_TEST_PROGRAMS;
if (!PROGRAMS) throw new Error("run these tests with: ./dev test [FILE]");

const PATIENCE_MS = 30_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);

/** `./dev test-long` also runs what waits out a timeout, or takes long for another reason. */
export const IS_LONG = Boolean(process.env.CARREL_TEST_LONG);

export const SELF = { uid: process.getuid(), gid: process.getgid(), prefix: [] };
export const ORDINARY =
  SELF.uid === 0
    ? {
        uid: 61234,
        gid: 61234,
        prefix: ["setpriv", "--reuid=61234", "--regid=61234", "--clear-groups"],
      }
    : SELF;

/** Skips a test that this machine cannot run, except in CI, where it must be able to. */
export function cannotRun(t, reason) {
  assert.ok(!process.env.CI, `CI must run this test, but ${reason}`);
  t.skip(reason);
}

/** Declares a test that gets a fresh install, as `body(install, t)`. */
export function testAs(user, name, body) {
  it(name, { timeout: 3 * PATIENCE_MS }, async (t) => {
    if (!user) return cannotRun(t, "it needs root");
    const install = Object.assign(new Install(user), { testName: name });
    // A hook, so that it runs after a timeout too.
    t.after(() => install.close());
    await body(install, t);
  });
}

/** Declares a group of tests twice: for a daemon run by root, and by an ordinary user. */
export function asEachUser(title, declare) {
  const root = SELF.uid === 0 ? SELF : null;
  describe(`${title}, as root`, () => declare((name, body) => testAs(root, name, body)));
  describe(`${title}, as a user`, () => declare((name, body) => testAs(ORDINARY, name, body)));
}

/** For a group to which ids make little difference. Only `./dev test-long` runs it as root too. */
export function asOrdinaryUser(title, declare) {
  if (IS_LONG) return asEachUser(title, declare);
  describe(`${title}, as a user`, () => declare((name, body) => testAs(ORDINARY, name, body)));
}

/** Polls until `condition` returns something true, and returns that. */
export async function until(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const value = await condition();
    if (value) return value;
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await pause(10);
    // Two slow conditions could otherwise take turns in the timers, and starve the tests' servers.
    await afterInput();
  }
}

/** Collects a child's output as it comes. `ended` resolves when it has exited. */
export function watch(child) {
  const chunks = { stdout: [], stderr: [] };
  child.stdout?.on("data", (chunk) => chunks.stdout.push(chunk));
  child.stderr?.on("data", (chunk) => chunks.stderr.push(chunk));
  child.stdin?.on("error", () => {});
  const text = (stream) => Buffer.concat(chunks[stream]).toString();
  return {
    child,
    printed: (wanted) => until(`it printed ${wanted}`, () => text("stdout").includes(wanted)),
    ended: once(child, "close").then(([status, signal]) => ({
      status: status ?? signal,
      stdout: text("stdout"),
      stderr: text("stderr"),
      bytes: Buffer.concat(chunks.stdout),
    })),
  };
}

export function assertRefused(result, status, code, pattern = /./) {
  assert.equal(result.status, status, result.stderr);
  assert.match(result.stderr, new RegExp(`^carrel: ${code}: .*\ncarrel: hint: `, "m"));
  assert.match(result.stderr, pattern);
}

/** A state folder with its own daemon, and a working folder beside it. */
export class Install {
  constructor(user) {
    this.user = user;
    this.isRoot = user.uid === 0;
    this.folder = fs.mkdtempSync("/var/tmp/carrel-test-");
    fs.chownSync(this.folder, user.uid, user.gid);
    this.program = path.join(PROGRAMS, "carrel");
    this.env = {
      PATH: "/usr/sbin:/usr/bin:/sbin:/bin",
      CARREL_HOME: this.path("home"),
      GIT_CONFIG_NOSYSTEM: "1",
    };
    this.cleanUps = [];
    /** Functions that return what a daemon in the foreground has logged. */
    this.logs = [];
  }

  get home() {
    return this.env.CARREL_HOME;
  }

  path(name) {
    return path.join(this.folder, name);
  }

  /** Writes a file that the install's user owns, and returns its path. */
  write(name, content, mode = 0o644) {
    fs.writeFileSync(this.path(name), content, { mode });
    fs.chownSync(this.path(name), this.user.uid, this.user.gid);
    return this.path(name);
  }

  argv(args) {
    return [...this.user.prefix, this.program, ...args];
  }

  spawn(argv, { env, ...options } = {}) {
    const child = spawn(argv[0], argv.slice(1), {
      cwd: this.folder,
      env: { ...this.env, ...env },
      ...options,
    });
    this.cleanUps.push(() => child.kill("SIGKILL"));
    return child;
  }

  /** Starts carrel, with its input left open. */
  start(args, options) {
    return watch(this.spawn(this.argv(args), options));
  }

  run(args, { input, ...options } = {}) {
    const stdio = [input === undefined ? "ignore" : "pipe", "pipe", "pipe"];
    const running = this.start(args, { stdio, ...options });
    running.child.stdin?.end(input);
    return running.ended;
  }

  /** Runs a script on the host as the install's user, with carrel on PATH. */
  host(script) {
    const env = { PATH: `${path.dirname(this.program)}:${this.env.PATH}` };
    const argv = [...this.user.prefix, "bash", "-c", script];
    return watch(this.spawn(argv, { env, stdio: ["ignore", "pipe", "pipe"] })).ended;
  }

  /** Runs a script in a sandbox. `flags` are those of exec. */
  bash(script, ...flags) {
    return this.run(["exec", ...flags, "--", "bash", "-c", script]);
  }

  /** The same, for a script that must succeed. Returns its output. */
  async output(script, ...flags) {
    const result = await this.bash(script, ...flags);
    assert.equal(result.status, 0, result.stdout + result.stderr);
    return result.stdout;
  }

  async result(script, ...flags) {
    return JSON.parse((await this.bash(script, "--json", ...flags)).stdout);
  }

  async json(...args) {
    const result = await this.run([...args, "--json"]);
    assert.equal(result.status, 0, result.stdout + result.stderr);
    return JSON.parse(result.stdout);
  }

  /** The names in one of the local provider's folders. */
  stored(kind) {
    return fs.readdirSync(path.join(this.home, "sandboxes", kind));
  }

  async close() {
    const stopped = await this.run(["stop"], { env: { CARREL_URL: "" } });
    for (const cleanUp of this.cleanUps.reverse()) await cleanUp();
    const logFile = path.join(this.home, "daemon.log");
    const stored = fs.existsSync(logFile) ? fs.readFileSync(logFile, "utf8") : "";
    const log = stored + this.logs.map((read) => read()).join("");
    execFileSync("sh", ["-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', this.folder]);
    assert.equal(stopped.status, 0, stopped.stderr);
    assert.doesNotMatch(
      log,
      /Sanitizer|runtime error|Assertion|terminate called|a task failed|carreld crashed/,
    );
  }
}
