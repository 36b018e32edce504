// A real terminal, which is tmux, with a shell of the host in it.
import { execFileSync } from "node:child_process";
import path from "node:path";

import { until } from "./install.mjs";

let opened = 0;

/** The shell is the install's user's, has carrel on PATH, and has `env` besides. */
export function openTerminal(install, env = {}) {
  const socket = install.path(`tmux${++opened}`);
  const PATH = `${path.dirname(install.program)}:${install.env.PATH}`;
  const options = {
    cwd: install.folder,
    env: { ...install.env, LANG: "C.UTF-8", PS1: "host> ", SHELL: "/bin/sh", PATH, ...env },
    encoding: "utf8",
  };
  const [program, ...prefix] = [...install.user.prefix, "tmux", "-S", socket, "-f", "/dev/null"];
  const tmux = (...args) => execFileSync(program, [...prefix, ...args], options);
  tmux("new-session", "-d", "-x", "150", "-y", "40", "dash");
  let isOpen = true;
  const close = () => {
    if (isOpen) tmux("kill-server");
    isOpen = false;
  };
  install.cleanUps.push(close);
  const screen = () => tmux("capture-pane", "-pJ");
  return {
    tmux,
    close,
    screen,
    type: (line) => tmux("send-keys", "-l", `${line}\r`),
    press: (key) => tmux("send-keys", key),
    shows: (pattern) =>
      until(`the screen shows ${pattern}`, () => pattern.test(screen())).catch((error) => {
        throw new Error(`${error.message}:\n${screen().trimEnd()}`);
      }),
  };
}
