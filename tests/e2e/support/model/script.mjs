// Decides which step each request takes.
import { isFault } from "./faults.mjs";

export class Script {
  #steps;
  /** The fault in force, with the requests that it has `left` and the time at which it `ends`. */
  #failing;

  constructor(steps = []) {
    this.#steps = [...steps];
  }

  #fault() {
    const { step, left, ends } = this.#failing ?? {};
    return left > 0 && performance.now() < ends ? step : undefined;
  }

  /** The fault that a side request gets. Those with a count are kept for the requests that take steps. */
  sideFault() {
    const step = this.#fault();
    return step?.times === undefined ? step : undefined;
  }

  async next(request) {
    let step = this.#fault();
    if (!step) {
      step = this.#steps.shift() ?? { say: "scripted model: the script has ended" };
      while (typeof step === "function") step = await step(request);
      if (!isFault(step)) return step;
      const { times = Infinity, forMs = Infinity } = step;
      this.#failing = { step, left: times, ends: performance.now() + forMs };
    }
    this.#failing.left--;
    return step;
  }
}
