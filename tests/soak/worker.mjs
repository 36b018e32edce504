// One caller, who makes, uses and removes conversations, and keeps one of its own throughout.
import { setTimeout as pause } from "node:timers/promises";

import { Model } from "./model.mjs";

const LONGEST_CALL_MS = 60_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1);
const MOST_RESIDENT_FILES = 40;

export class Worker {
  constructor(name, { doors, saboteur, random, tally, plant }) {
    Object.assign(this, { name, doors: doors.all, saboteur, random, tally, plant, serial: 0 });
  }

  newName() {
    return `${this.name}-${++this.serial}`;
  }

  /** Makes one call. It may fail only during a fault, or to tell of a loss. */
  async call(model, doorName, verb, args, hasFailed = (answer) => answer.error) {
    const door = this.doors[doorName];
    const epoch = this.saboteur.epoch;
    const what = `${doorName} ${verb}`;
    const timer = setTimeout(() => model.require(false, `${what} hangs`), LONGEST_CALL_MS);
    const answer = await door[verb](...args);
    clearTimeout(timer);
    this.saboteur.calls++;
    this.tally(`calls by ${doorName}`);
    model.hear(what, door.audience, answer);
    if (!hasFailed(answer)) return answer;
    const tellsOfLoss = door.audience === "key" && answer.told?.length > 0;
    model.require(tellsOfLoss || this.saboteur.excuses(epoch), `${what} failed without a fault`);
    this.tally("calls that a fault failed");
    // A daemon that is starting needs the CPU more than we do.
    await pause(5);
    return null;
  }

  async insist(...call) {
    for (;;) {
      const answer = await this.call(...call);
      if (answer) return answer;
    }
  }

  async probe(model, door) {
    for (;;) {
      const [name, status] = [this.newName(), this.random.pick([0, 0, 0, 1, 7])];
      const args = [model.id, model.probe(name, status)];
      const { epoch } = this.saboteur;
      const answer = await this.call(model, door, "run", args, Model.wasCutShort);
      if (!answer) continue;
      const hasMetFault = this.saboteur.excuses(model.epoch ?? epoch);
      model.epoch = epoch;
      if (model.check(name, status, this.doors[door].audience, answer, hasMetFault))
        this.tally("losses told");
      return;
    }
  }

  async put(model, door) {
    const content = this.newName();
    const answer = await this.call(model, door, "put", [model.id, "note", `${content}\n`]);
    model.put("note", content, answer !== null);
  }

  async abandon(model, door) {
    const signal = AbortSignal.timeout(this.random.below(15));
    await this.call(model, door, "run", [model.id, "sleep 600", signal], (answer) => {
      model.require(answer.error, "false success: a command that cannot have ended");
      return false;
    });
    this.tally("clients killed");
  }

  async sleep(model, door) {
    model.expectEnd({ ofFiles: false });
    await this.call(model, door, "sleep", [model.id]);
    // Someone else takes the notices.
    if (this.plant === "untold-loss") await this.doors.http.run(model.id, "true");
  }

  async reset(model, door) {
    model.expectEnd({ ofFiles: true });
    await this.insist(model, door, "reset", [model.id]);
    model.reset();
  }

  async remove(model, door) {
    let mayBeGone = false;
    await this.insist(model, door, "remove", [model.id], (answer) => {
      const hasFailed = answer.error && !(mayBeGone && answer.code === 404);
      mayBeGone = true;
      return hasFailed;
    });
    await this.insist(model, "http", "find", [model.id], (answer) => {
      model.require(answer.error, "false success: it was not removed");
      return answer.code !== 404;
    });
  }

  /** Does one thing to it, and then checks it. */
  async use(model, { commands, files, lifetime }) {
    const { random } = this;
    await this.probe(model, random.pick(commands));
    if (this.plant === "lost-write") await this.doors.http.run(model.id, "rm -f /workspace/*");
    const chance = random.below(100);
    if (chance >= 50) return;
    if (chance < 25) await this.put(model, random.pick(files));
    else if (chance < 40) await this.sleep(model, random.pick(lifetime));
    else if (chance < 45) await this.reset(model, random.pick(lifetime));
    else await this.abandon(model, random.pick(commands));
    await this.probe(model, random.pick(commands));
  }

  async make(id) {
    const model = new Model(id);
    const environment = this.random.pick(["default", "default", "default", "limited"]);
    await this.insist(model, "http", "make", [id, environment]);
    return model;
  }

  async cycle() {
    const { random } = this;
    const chance = random.below(100);
    if (chance < 15) {
      const key = this.newName();
      const template = random.pick(["base", "base", "limited"]);
      const { id } = await this.insist(new Model(key), "e2b", "create", [key, template]);
      const model = new Model(id);
      await this.use(model, { commands: ["e2b"], files: ["e2b"], lifetime: ["http"] });
      await this.remove(model, "e2b");
    } else if (chance < 20) {
      await this.throwAway();
    } else {
      const model = await this.make(this.newName());
      await this.use(model, OWN_DOORS);
      if (this.plant !== "leak" || chance < 95)
        await this.remove(model, random.pick(OWN_DOORS.lifetime));
    }
    if (random.below(10) === 0) await this.visitResident();
  }

  async throwAway() {
    const [name, model] = [this.newName(), new Model("a sandbox without a conversation")];
    const answer = await this.call(
      model,
      "cli",
      "run",
      ["", model.probe(name, 0)],
      Model.wasCutShort,
    );
    if (answer) model.check(name, 0, "user", answer);
  }

  async visitResident() {
    this.resident ??= await this.make(this.newName());
    await this.use(this.resident, OWN_DOORS);
    if (this.resident.files.size > MOST_RESIDENT_FILES) await this.leave();
  }

  async leave() {
    if (!this.resident) return;
    await this.probe(this.resident, "http");
    await this.remove(this.resident, "http");
    this.resident = null;
  }
}

// A door that starts a process costs this program more than it costs Carrel, and so comes less often.
const OWN_DOORS = {
  commands: [...Array(9).fill("http"), ...Array(7).fill("mcp"), "cli", "cli", "cli", "stdio"],
  files: ["http", "mcp"],
  lifetime: [...Array(7).fill("http"), "cli"],
};
