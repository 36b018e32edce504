// The ways in which a model's API fails. Each function takes a Reply and the step.
import { setTimeout as pause } from "node:timers/promises";

/** What a fault that comes in mid-answer says first, unless its step has an answer of its own. */
export const PARTIAL_TEXT = "This attempt stops in the mid";

// Without a gap, a client reads the content and the fault together, and may never show the content.
const GAP_MS = 200;
// Just under the longest time for which the gateway holds a call back.
const STALL_MS = 225_000;

const NO_CONTENT = { text: undefined, calls: [] };
const PROXY_PAGE =
  "<html><head><title>502 Bad Gateway</title></head><body>Bad Gateway</body></html>";

async function start(reply) {
  await reply.writeStart();
  await pause(GAP_MS);
}

/** A request for a whole answer gets the error's status, since nothing has been sent by then. */
async function failInStream(reply, error, sendFirst) {
  if (!reply.request.streams) return reply.send(error);
  await sendFirst(reply);
  for (const event of reply.api.errorEvents(error, reply.answer)) reply.writeEvent(event);
  reply.outgoing.end();
}

const open = (reply) => reply.writeOpening();

const FAULTS = {
  bad_key: (reply) => reply.send(reply.api.badKey()),
  no_quota: (reply) => reply.send(reply.api.noQuota()),
  too_long: (reply) => reply.send(reply.api.tooLong()),
  html_502: (reply) =>
    reply.send({ status: 502, headers: { "content-type": "text/html" }, body: PROXY_PAGE }),
  error_body: (reply) => reply.send({ ...reply.api.overloaded(), status: 200 }),
  error_event: (reply) => failInStream(reply, reply.api.overloaded(), open),
  error_event_midway: (reply) => failInStream(reply, reply.api.overloaded(), start),
  rate_limit_event: (reply, { retryIn = 1.2 }) =>
    failInStream(reply, reply.api.error(429, { retryIn }), open),
  cut_before_head: (reply) => reply.outgoing.destroy(),
  cut_midway: (reply) => start(reply).then(() => reply.outgoing.destroy()),
  cut_after_stall: async (reply) => {
    await start(reply);
    await pause(STALL_MS, undefined, { ref: false });
    reply.outgoing.destroy();
  },
  ends_early: (reply) => start(reply).then(() => reply.outgoing.end()),
  empty: (reply) => reply.finish(NO_CONTENT),
  malformed_call: (reply) => reply.finish({ ...NO_CONTENT, ending: "malformed_call" }),
  refusal: (reply) => reply.finish({ ...NO_CONTENT, ending: "refusal" }),
  output_limit: (reply) => reply.finish({ ending: "output_limit" }),
};

function failWithStatus(reply, { status, retryAfter, retryIn }) {
  const error = reply.api.error(status, { note: ` (scripted ${status})`, retryIn });
  const wait = retryAfter === undefined ? {} : { "retry-after": retryAfter };
  reply.send({ ...error, headers: { ...error.headers, ...wait } });
}

export const isFault = (step) => Boolean(step.status ?? step.fault);

export function fail(reply, step) {
  if (step.status) return failWithStatus(reply, step);
  if (!Object.hasOwn(FAULTS, step.fault)) throw new Error(`unknown fault ${step.fault}`);
  return FAULTS[step.fault](reply, step);
}
