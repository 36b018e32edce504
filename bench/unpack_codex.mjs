// Puts the pinned Codex's own program into a folder, as a peer. Usage: unpack_codex.mjs FOLDER
import { execFileSync } from "node:child_process";

import { packagesOf } from "../tests/harness/support/packages.mjs";

const { file } = packagesOf("codex").find(({ url }) => /\/codex-[\d.]+-linux-/.test(url));
const member = ["--wildcards", "--strip-components=4", "package/vendor/*/bin/codex"];
execFileSync("tar", ["-xzf", file, "-C", process.argv[2], ...member]);
