// Brings one fault at a time, and says which failures those excuse.
import { ABUSES } from "../e2e/support/abuses.mjs";
import { freeBytes, MACHINE } from "../e2e/support/capped.mjs";
import { DAY } from "../e2e/support/clock.mjs";
import { children, isRunning } from "../e2e/support/processes.mjs";
import { until } from "../e2e/support/install.mjs";

const CALLS_ON_A_FULL_DISK = 60;

export class Saboteur {
  constructor(site, random) {
    Object.assign(this, { site, random, counts: {}, calls: 0 });
    /** Odd while a fault lasts. */
    this.epoch = 0;
    this.current = Promise.resolve();
  }

  /** Whether a fault has lasted for any of the time since `epoch` was read. */
  excuses(epoch) {
    return epoch % 2 === 1 || epoch !== this.epoch;
  }

  async kill(pid) {
    if (!pid) return;
    const family = [pid, ...children(pid)];
    try {
      process.kill(pid, "SIGKILL");
    } catch {
      // It has ended by itself.
    }
    await until("it has gone", () => !family.some(isRunning));
  }

  async restart(signal) {
    await this.site.end(signal);
    await this.site.start();
  }

  faults = {
    guest: () => this.kill(this.random.pick(children(children(this.site.daemon)[0]))),
    launcher: () => this.kill(children(this.site.daemon)[0]),
    "full disk": async () => {
      const empty = this.site.fillDisk();
      const last = this.calls + CALLS_ON_A_FULL_DISK;
      await until("enough calls have met it", () => this.calls >= last || this.isResting);
      empty();
    },
    clock: async () => this.site.moveClock(this.random.pick([8 * DAY, -DAY, 3600])),
    "daemon killed": () => this.restart("SIGKILL"),
    "daemon stopped": () => this.restart("SIGTERM"),
  };

  /** Another tenant does its worst. That excuses nothing. */
  async abuse({ title, run }) {
    const { culprit: client, disk } = this.site;
    // Room that comes back during a flood would start the guard's count afresh.
    await until("the last abuse's files have gone", () => freeBytes(disk) > 0.75 * MACHINE.disk);
    const leaving = new AbortController();
    const path = await client.conversation("c");
    await run({ client, path, disk, signal: leaving.signal }).catch((cause) => {
      throw new Error(`a conversation that ${title}: ${cause.message}`, { cause });
    });
    leaving.abort();
    await client.ok("DELETE", path);
  }

  /** Starts a fault or an abuse, unless one lasts. */
  strike() {
    if (this.epoch % 2 === 1 || this.isAbusing) return;
    if (this.site.culprit && this.random.below(8) === 0) {
      this.counts.abuse = (this.counts.abuse ?? 0) + 1;
      this.isAbusing = true;
      this.current = this.abuse(this.random.pick(ABUSES)).then(() => (this.isAbusing = false));
      return;
    }
    const ofDaemon = this.site.mayLoseDaemon ? ["daemon killed", "daemon stopped"] : [];
    const name = this.random.pick([
      "guest",
      "guest",
      "launcher",
      "full disk",
      "clock",
      ...ofDaemon,
    ]);
    this.counts[name] = (this.counts[name] ?? 0) + 1;
    this.isResting = false;
    this.epoch++;
    this.current = this.faults[name]().then(() => this.epoch++);
  }

  rest() {
    this.isResting = true;
    return this.current;
  }
}
