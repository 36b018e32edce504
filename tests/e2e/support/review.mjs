// A folder "repo" in the install, and the conversation "c" with a review mount of it.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fs from "node:fs";

import { onHost } from "./images.mjs";

export const REVIEW = ["--mount", "repo:/workspace:review"];

export const inRepo = (install, script) => onHost(install, `cd repo; ${script}`);

/** Makes "repo" with `script`, in no git repository. */
export const makeFolder = (install, script) => onHost(install, `mkdir repo; cd repo; ${script}`);

/** Makes "repo" with one commit, of a few files and of what `script` adds. */
export const makeRepository = (install, script = ":") =>
  makeFolder(
    install,
    `git init -qb main; git config user.name Host; git config user.email host@example.test
    mkdir -p src/deep lib; seq 20 >a; echo x >src/x; echo y >src/deep/y; echo l >lib/l
    printf '%s\\n' node_modules '*.log' >.gitignore
    ${script}
    git add -A; git commit -qm first`,
  );

/** Runs a script in the review mount, of which every command must succeed. */
export const inSandbox = (install, script, id = "c") =>
  install.output(`set -e; ${script}`, "-c", id, ...REVIEW);

/** Runs a command of carrel that must succeed. */
export async function carrel(install, ...args) {
  const result = await install.run(args);
  assert.equal(result.status, 0, result.stdout + result.stderr);
  return result;
}

/** Changes as sorted lines, such as "added .envrc sensitive". */
export const described = (list) =>
  list
    .map(
      ({ change, path, ignored, sensitive }) =>
        `${change} ${path}${ignored ? " ignored" : ""}${sensitive ? " sensitive" : ""}`,
    )
    .sort();

export const changes = async (install, id = "c") => described(await install.json("diff", id));

/** The mode and content of all that is in a folder, by path. Names are read as Latin-1. */
export function tree(install, name = "repo", { withGit = true } = {}) {
  const found = {};
  const visit = (prefix) => {
    const at = (path) => Buffer.from(`${install.path(name)}/${path}`, "latin1");
    for (const entry of fs.readdirSync(at(prefix), "latin1")) {
      if (entry === ".git" && !withGit) continue;
      const path = prefix + entry;
      const status = fs.lstatSync(at(path));
      const content = status.isSymbolicLink()
        ? fs.readlinkSync(at(path), "latin1")
        : status.isFile()
          ? createHash("sha1")
              .update(fs.readFileSync(at(path)))
              .digest("hex")
          : "";
      found[path] = `${status.mode.toString(8)} ${content}`;
      if (status.isDirectory()) visit(`${path}/`);
    }
  };
  visit("");
  return found;
}

export const workTree = (install, name = "repo") => tree(install, name, { withGit: false });

/** Makes "copy", which is "repo" after `script`. */
export const makeCopy = (install, script) => onHost(install, `cp -a repo copy; cd copy; ${script}`);
