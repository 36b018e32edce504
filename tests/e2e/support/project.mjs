// A user with a home folder "me", whose project is the folder "repo".
import assert from "node:assert/strict";

import { onHost } from "./images.mjs";

/** Runs a script on the host, in the project, and returns its result. */
export const asUser = (install, script) =>
  install.host(`mkdir -p me; export HOME=$PWD/me; cd repo; set -eo pipefail; ${script}`);

/** The same for a script that must succeed. Returns its output. */
export async function inProject(install, script) {
  const result = await asUser(install, script);
  assert.equal(result.status, 0, result.stdout + result.stderr);
  return result.stdout;
}

/** Writes files of the install's user, by their paths from the install's folder. */
export async function writeFiles(install, files) {
  const folders = Object.keys(files).map((name) => `"$(dirname '${name}')"`);
  await onHost(install, `mkdir -p ${folders.join(" ")}`);
  for (const [name, text] of Object.entries(files))
    install.write(name, text, String(text).startsWith("#!") ? 0o755 : 0o644);
}
