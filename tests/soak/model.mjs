// What the callers of one conversation may believe, from the answers that they got.
import assert from "node:assert/strict";

const NO_SPACE = 99;
const ABSENT = undefined;

export class Model {
  constructor(id) {
    this.id = id;
    /** For each name, the contents that it may have. */
    this.files = new Map();
    /** For each audience: the life that it last saw, and what it has been told since. */
    this.audiences = {};
    this.history = [];
    /** The last one seen, unless its end has been asked for. */
    this.life = null;
  }

  audience(name) {
    return (this.audiences[name] ??= { life: null, told: new Set(), isOwedReset: false });
  }

  /** Call this with every answer. */
  hear(what, audience, answer) {
    const { error, status, stdout, told } = answer;
    this.history.push(`${what}: ${JSON.stringify({ status, told, error, stdout })}`.slice(0, 400));
    if (this.history.length > 12) this.history.shift();
    for (const reason of told ?? []) this.audience(audience).told.add(reason);
    this.require(this.mayBeReset || !told?.includes("sandbox_reset"), "false notice: a reset");
  }

  /** Call this before asking for either. */
  expectEnd({ ofFiles }) {
    this.life = null;
    this.mayBeReset ||= ofFiles;
  }

  require(holds, breach) {
    assert.ok(holds, `${breach}, in ${this.id}, after:\n  ${this.history.join("\n  ")}`);
  }

  /** A file call replaces a file whole or not at all. */
  put(name, content, hasFinished) {
    const earlier = hasFinished ? [] : (this.files.get(name) ?? [ABSENT]);
    this.files.set(name, new Set([...earlier, content]));
  }

  reset() {
    this.files.clear();
    for (const each of Object.values(this.audiences)) each.isOwedReset ||= each.life !== null;
  }

  /**
   * A script that writes a new file, prints all files and the sandbox's life, and exits with
   * `status`. A life is a file in memory, which goes when the processes do.
   */
  probe(name, status) {
    // The shell makes a file before it writes to it.
    this.files.set(name, new Set([ABSENT, "", name]));
    return `cd /workspace; [ -s /dev/shm/life ] || echo ${name} >/dev/shm/life
      echo ${name} >${name} || exit ${NO_SPACE}
      for file in /dev/shm/life *; do read -r line <$file; echo "$file=$line"; done; exit ${status}`;
  }

  /** Whether a probe's answer says, truly, that a fault kept it from its end. */
  static wasCutShort(answer) {
    return Boolean(answer.error) || answer.status === NO_SPACE;
  }

  /** `hasMetFault` is about the time since the last check's probe began. */
  check(name, status, audienceName, answer, hasMetFault) {
    this.require(answer.status === status, `false success: the status should be ${status}`);
    const lines = answer.stdout.trimEnd().split("\n");
    const seen = new Map(lines.map((line) => line.split("=")));
    const life = seen.get("/dev/shm/life");
    seen.delete("/dev/shm/life");
    this.require(life && seen.get(name) === name, "false success: the output is not whole");
    for (const file of new Set([...seen.keys(), ...this.files.keys()])) {
      const possible = this.files.get(file) ?? new Set([ABSENT]);
      this.require(possible.has(seen.get(file)), `lost write: ${file} is ${seen.get(file)}`);
    }
    this.files = new Map([...seen].map(([file, content]) => [file, new Set([content])]));

    this.require(hasMetFault || [null, life].includes(this.life), "needless loss: processes");
    this.life = life;
    const audience = this.audience(audienceName);
    if (audience.isOwedReset)
      this.require(audience.told.has("sandbox_reset"), `untold loss: files, to ${audienceName}`);
    const hasLost = audience.life !== null && audience.life !== life;
    if (hasLost) this.require(audience.told.size > 0, `untold loss: processes, to ${audienceName}`);
    this.audiences[audienceName] = { life, told: new Set(), isOwedReset: false };
    return hasLost;
  }
}
