// Machines made by box.sh, each with its own files, processes and network.
import { execFile, execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const SCRIPT = fileURLToPath(new URL("box.sh", import.meta.url));

export class Boxes {
  folder = fs.mkdtempSync("/var/tmp/carrel-boxes-");

  /** For a shell. */
  line(verb, rest = "") {
    return `sh '${SCRIPT}' ${this.folder} ${verb} "$CARREL_MACHINE" ${rest}`;
  }

  run(verb, name) {
    return promisify(execFile)("sh", [SCRIPT, this.folder, verb, name]);
  }

  enter(name, ...command) {
    return spawn("sh", [SCRIPT, this.folder, "enter", name, ...command]);
  }

  list() {
    return fs
      .readdirSync(this.folder)
      .map((id) => ({ id, isRunning: fs.existsSync(path.join(this.folder, id, "pid")) }));
  }

  close() {
    for (const { id } of this.list()) execFileSync("sh", [SCRIPT, this.folder, "destroy", id]);
    fs.rmdirSync(this.folder);
  }
}
