// Reads the fenced blocks and links of README.md and docs/, and types commands into a shell.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import { fileURLToPath } from "node:url";

import { until, watch } from "./install.mjs";

export const TOP = fileURLToPath(new URL("../../../", import.meta.url));

export const PAGES = [
  "README.md",
  ...fs
    .readdirSync(path.join(TOP, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

const BLOCK = /^( *)```(.*)\n([^]*?)^\1```$/gm;

const textOf = (page) => fs.readFileSync(path.join(TOP, page), "utf8");
const proseOf = (page) => textOf(page).replace(BLOCK, "");

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

/** The targets of a page's relative links and pictures. */
export function linksOf(page) {
  const targets = [...proseOf(page).matchAll(/\]\(([^)]+)\)/g)].map(([, target]) => target);
  return targets.filter((target) => !/^\w+:/.test(target));
}

/** Whether a link on `page` leads to a file that exists, and to a heading if it has an anchor. */
export function resolves(page, link) {
  const [file, anchor] = link.split("#");
  const target = file === "" ? page : path.join(path.dirname(page), file);
  if (!fs.existsSync(path.join(TOP, target))) return false;
  return anchor === undefined || anchorsOf(target).includes(anchor);
}

/** A page's blocks, as `{ place, language, text }`. */
export function blocksOf(page) {
  const whole = textOf(page);
  return [...whole.matchAll(BLOCK)].map((found) => ({
    place: `${page}:${whole.slice(0, found.index).split("\n").length}`,
    language: found[2],
    text: found[3].replace(new RegExp(`^${found[1]}`, "gm"), ""),
  }));
}

/** The one block of a page that is in this language and holds these words. */
export function blockWith(page, language, words) {
  const found = blocksOf(page).filter(
    (block) => block.language === language && block.text.includes(words),
  );
  assert.equal(found.length, 1, `${found.length} ${language} blocks of ${page} hold: ${words}`);
  return found[0];
}

/** The commands of a script, as `{ text, comment }`. One may take several lines. */
export function commandsOf(script) {
  return script
    .split(/(?<![\\|]|&&)\n/)
    .map((whole) => {
      const [, text, comment = ""] = whole.match(/^([^]*?)(?:(?:^|\s+)# (.*))?$/);
      return { text: text.trim(), comment };
    })
    .filter(({ text }) => text !== "");
}

/** Carrel's own arguments, up to any `--`, for each time that a command calls it. */
export function callsOfCarrel(command) {
  const substituted = [...command.matchAll(/\$\(([^()]*)\)/g)].map(([, inner]) => inner);
  const rest = command.replaceAll("\\\n", " ").replace(/\$\([^()]*\)/g, "_");
  const words = rest.match(/(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"|&;()<>])+|[|&;()<>]/g) ?? [];
  const calls = words.flatMap((word, at) => {
    // Elsewhere it is a name, as in `kubectl -n carrel`.
    if (word !== "carrel" || (at > 0 && !/^([|&;(]|--|\w+=.*)$/.test(words[at - 1]))) return [];
    const end = words.findIndex((each, i) => i > at && /^([|&;()<>]|--)$/.test(each));
    return [words.slice(at + 1, end < 0 ? undefined : end)];
  });
  return [...calls, ...substituted.flatMap(callsOfCarrel)];
}

/** What `carrel help` says. */
export class Help {
  /** From a command's name to its page. The overview's name is "". */
  pages = new Map();

  static async read(install) {
    const help = new Help();
    const add = async (name) => {
      const printed = await install.run(["help", ...name.split(" ").filter(Boolean)]);
      assert.equal(printed.status, 0, printed.stderr);
      help.pages.set(name, printed.stdout);
      return printed.stdout;
    };
    const [, , listing] = (await add("")).match(/^To begin.*\n( .*\n)+([^]*)/m);
    for (const [, name] of listing.matchAll(/^ {2}(\S+(?: \S+)?) {2}/gm)) await add(name);
    return help;
  }

  /** A page's examples, without the remarks that follow some after a gap. */
  examples(name) {
    const found = this.pages.get(name).match(/^(?:Examples?|To begin.*):\n((?: {2}.*\n)+)/m);
    assert.ok(found, `carrel help ${name} has no example`);
    return found[1].replace(/(?<=\S) {3,}.*/g, "");
  }

  /** A line for each command or flag of Carrel's that a script uses, and that does not exist. */
  faults(script) {
    const calls = commandsOf(script).flatMap(({ text }) => callsOfCarrel(text));
    return calls.flatMap((words) => {
      if (["help", "--help", "--version"].includes(words[0])) return [];
      const name = [words.slice(0, 2).join(" "), words[0]].find((each) => this.pages.has(each));
      if (!name) return [`no command: carrel ${words.join(" ")}`];
      const [, options] = this.pages.get(name).match(/^Options:\n([^]*?)\n\n/im);
      const known = [...options.matchAll(/^ {2}(-\S+)/gm)].flatMap(([, all]) => all.split(","));
      return words
        .filter((word) => /^-./.test(word) && !known.includes(word.split("=")[0]))
        .map((word) => `no flag: carrel ${name} ${word}`);
    });
  }
}

/** Requires the output to hold what a page shows of it, in which … stands for anything. */
export function assertShows(output, shown) {
  const parts = shown.split(/ ?… ?/).map((part) => part.replace(/[^\w\s]/g, "\\$&"));
  assert.match(output, new RegExp(parts.join(".*")));
}

/** Keeps a page that has changed from making a test reach out, or change the machine. */
function assertStaysHere(command) {
  const outside = [
    /\.\/dev\b|\b(sudo|apt|apt-get|ssh|docker|kubectl|systemd-run|systemctl)\s/,
    /\b(harness install|image pull|npm (install|ci)|pip3? install)\b|--allow\b/,
    /\w\.(com|org|net|io|dev|app|ai|internal)\b/,
    /:\/\/(?!(127\.0\.0\.1|localhost)[:/])/,
    /\b(?!127\.0\.0\.1\b)\d+\.\d+\.\d+\.\d+\b/,
  ];
  for (const pattern of outside) assert.doesNotMatch(command, pattern, `must not run: ${command}`);
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A person who follows a page in one shell, so that variables and functions carry over. */
export class Reader {
  #replacements = new Map();
  #shell;
  #statuses;

  constructor(install) {
    this.install = install;
    // Without one in HOME, curl reads that of the account.
    install.write(".curlrc", "");
    this.#shell = this.#bash([], ["pipe", "pipe", "ignore"]);
    this.#statuses = readline.createInterface(this.#shell.stdout)[Symbol.asyncIterator]();
  }

  #bash(args, stdio) {
    const { user, program, env, folder } = this.install;
    return this.install.spawn([...user.prefix, "bash", "--norc", "-o", "pipefail", ...args], {
      env: { PATH: `${path.dirname(program)}:${env.PATH}`, HOME: folder },
      stdio,
    });
  }

  /** From now on, types `actual` where the page has `written`. */
  replace(written, actual) {
    this.#replacements.set(written, actual);
  }

  #asTyped(command) {
    let typed = command;
    for (const [written, actual] of this.#replacements)
      typed = typed.replaceAll(written, () => actual);
    assertStaysHere(typed);
    return typed;
  }

  async #enter(command) {
    this.#shell.stdin.write(`eval ${quoted(command)} </dev/null >~/.stdout 2>~/.stderr; echo $?\n`);
    const { value } = await this.#statuses.next();
    const read = (name) => fs.readFileSync(this.install.path(name), "utf8");
    return { status: Number(value), stdout: read(".stdout"), stderr: read(".stderr") };
  }

  /** Runs a command that must succeed, and returns its output. */
  async type(command) {
    const { status, stdout, stderr } = await this.#enter(this.#asTyped(command));
    assert.equal(status, 0, `${command}\n${stdout}${stderr}`);
    return stdout;
  }

  /** Starts a command in another terminal. */
  start(command) {
    return watch(this.#bash(["-c", `exec ${this.#asTyped(command)}`], ["ignore", "pipe", "pipe"]));
  }

  /** Starts a server on a free port, which from now on stands for the page's. */
  async #serve(command) {
    const [, written] = command.match(/--listen (127\.0\.0\.1:\d+)/);
    const { child } = this.start(command.replace(written, "127.0.0.1:0"));
    let printed = "";
    let log = "";
    child.stdout.on("data", (chunk) => (printed += chunk));
    child.stderr.on("data", (chunk) => (log += chunk));
    this.install.logs.push(() => log);
    await until("it listens", () => {
      assert.equal(child.exitCode, null, log);
      return printed.endsWith("\n");
    });
    this.replace(written, printed.match(/^listening on https?:\/\/(.*)\n$/)[1]);
    return { status: 0, stdout: printed, stderr: "" };
  }

  /**
   * Runs a block, and returns the output of each command. A comment can promise three things:
   * JSON is a part of the output; "exits N" is the status, in place of 0; and after "waits", the
   * command is left to run until the block's end, once `waiting` has returned.
   *
   * `inside` names a conversation in which to run them. `refusal` is the code with which the last
   * one must fail.
   */
  async follow({ place, text: script }, { inside, waiting, refusal } = {}) {
    const commands = commandsOf(script);
    const results = [];
    for (const { text, comment } of commands) {
      if (text.startsWith("carrel serve ")) {
        results.push(await this.#serve(text));
      } else if (comment === "waits") {
        results.push(this.start(text).ended);
        const early = await Promise.race([results.at(-1), waiting(this).then(() => null)]);
        assert.ok(!early, `${place}: ${text}\ndid not wait\n${early?.stderr}`);
      } else {
        const typed = this.#asTyped(text);
        const wrapped = `carrel exec -c ${inside} -- bash -o pipefail -c ${quoted(typed)}`;
        results.push(await this.#enter(inside ? wrapped : typed));
      }
      const [at, result] = [results.length - 1, results.at(-1)];
      if (refusal && at === commands.length - 1)
        assert.match(result.stderr, new RegExp(`^carrel: ${refusal}: `));
      else if (comment !== "waits") assertAsPromised(place, commands[at], result);
    }
    const ended = await Promise.all(results);
    commands.forEach((command, at) => {
      if (command.comment === "waits") assertAsPromised(place, command, ended[at]);
    });
    return ended.map(({ stdout }) => stdout);
  }
}

function assertAsPromised(place, { text, comment }, { status, stdout, stderr }) {
  const account = `${place}: ${text}\nexited ${status}\n${stdout}${stderr}`;
  assert.equal(status, Number(comment.match(/\bexits (\d+)/)?.[1] ?? 0), account);
  // curl exits 0 after an HTTP error.
  assert.doesNotMatch(stdout, /^(data: )?\{"error":/m, account);
  if (/^[{"]/.test(comment)) assertShows(stdout, comment);
}
