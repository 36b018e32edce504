// The table of faults. Each row is a script in which the model has one command run, and answers.

/** As in the other tests that take a list of harnesses. */
export const HARNESSES = (process.env.CARREL_TEST_HARNESSES ?? "claude codex pi").split(" ");

export const PROMPT = "Do the work.";
export const WORK_FILE = "work.txt";

/** Together these cover the four APIs. A server with a model of its own speaks Chat Completions. */
export const SETUPS = {
  claude: { api: "anthropic" },
  codex: { api: "openai" },
  opencode: { api: "openai", name: "local-coder" },
  pi: { api: "anthropic" },
  gemini: { api: "gemini" },
};

// It appends, so that a command that ran twice shows.
const write = (word) => ({ shell: `echo ${word} >> ${WORK_FILE}` });
const WORK = write("parent");
const FINAL = { say: "The work is done." };

/** `work` is the sorted lines of the work file after a good turn. */
const row = (name, steps, more) => ({ name, steps, work: ["parent"], ...more });
const passing = (name, fault, more) => row(name, [WORK, fault, FINAL], more);
const once = (name, fault, more) => passing(`${name}, once`, { ...fault, times: 1 }, more);
const atFirst = (name, fault, more) =>
  row(`${name}, at the first request`, [{ ...fault, times: 1 }, WORK, FINAL], more);

/** `ending` is the status and the reason that Carrel must give. */
const lasting = (name, fault, ending, more) =>
  row(`${name}, lasting`, [WORK, fault], { ending, ...more });
const RETRYABLE = ["retryable_failure", "model_error"];
const FATAL = ["fatal_failure", "model_error"];

const ANTHROPIC = { apis: ["anthropic"] };
const GEMINI = { apis: ["gemini"] };

function withSubagents(name, subagents, work) {
  const together = Object.keys(subagents).map((prompt) => ({
    tool: "Agent",
    arguments: { description: "A part", prompt, run_in_background: false },
  }));
  return row(name, [{ together }, WORK, FINAL], { subagents, work, harnesses: ["claude"] });
}

const subagent = (fault, word) => [fault, write(word), { say: `The ${word} part is done.` }];

/** `short` names the harnesses that run the row in the short form. */
const ROWS = [
  row("no fault", [WORK, FINAL], { isControl: true }),

  passing("529 for 12 s", { status: 529, forMs: 12_000 }, ANTHROPIC),
  passing("503 for 12 s", { status: 503, forMs: 12_000 }, { apis: ["openai", "gemini"] }),
  // The gateway holds one request all this time, and the harness must not give that request up.
  passing("503 for 130 s", { status: 503, forMs: 130_000 }, { minutes: 6 }),
  passing("500, three times", { status: 500, times: 3 }),
  once("429 with Retry-After", { status: 429, retryAfter: 3 }),
  passing("429 that names a wait of 12 s", { status: 429, retryIn: 12, forMs: 11_000 }),
  once("502 in HTML", { fault: "html_502" }),
  once("an error in a 200 body", { fault: "error_body" }),
  once("an error event before content", { fault: "error_event" }, { short: ["pi"] }),
  once("a rate limit in the stream", { fault: "rate_limit_event" }, { short: ["codex"] }),
  once(
    "an error event after content",
    { fault: "error_event_midway" },
    { short: ["claude", "pi"] },
  ),
  passing("an error event after content, three times", { fault: "error_event_midway", times: 3 }),
  once("a cut before the head", { fault: "cut_before_head" }),
  once("a cut in mid-stream", { fault: "cut_midway" }, { short: ["codex"] }),
  atFirst(
    "a cut in a tool call",
    { fault: "cut_midway", ...WORK },
    { apis: ["anthropic", "openai"] },
  ),
  atFirst(
    "a cut after a very slow tool call",
    { fault: "cut_after_stall", think: "It is long.", ...WORK },
    { apis: ["anthropic", "openai"], minutes: 6, ending: ["completed", null] },
  ),
  once("a stream that ends early", { fault: "ends_early" }),
  atFirst("an empty answer", { fault: "empty" }),
  once("an empty answer", { fault: "empty" }, GEMINI),
  // The other vendors' models may have nothing to add after a tool's result, and that is no fault.
  once("an empty answer", { fault: "empty" }, { apis: ["anthropic", "openai"], mayEndEmpty: true }),
  atFirst("a malformed call", { fault: "malformed_call" }, GEMINI),
  once("the output limit", { fault: "output_limit" }, { mayContinue: true }),
  once("a refusal", { fault: "refusal" }),
  once("401", { status: 401 }),
  // A harness may ask for a summary before it goes on, and that takes a step.
  row("a prompt that is too long, once", [
    WORK,
    { fault: "too_long", times: 1 },
    FINAL,
    FINAL,
    FINAL,
  ]),

  lasting("500", { status: 500 }, RETRYABLE),
  lasting("429", { status: 429, retryAfter: 2 }, RETRYABLE),
  lasting("an error in a 200 body", { fault: "error_body" }, RETRYABLE),
  lasting("an error event after content", { fault: "error_event_midway" }, RETRYABLE),
  lasting("a stream that ends early", { fault: "ends_early" }, RETRYABLE),
  row("an empty answer, from the first request on", [{ fault: "empty" }], { ending: RETRYABLE }),
  lasting("a malformed call", { fault: "malformed_call" }, RETRYABLE, GEMINI),
  lasting("a bad key", { fault: "bad_key" }, FATAL),
  lasting("no quota", { fault: "no_quota" }, FATAL, { short: ["codex", "pi"] }),
  lasting("a prompt that is too long", { fault: "too_long" }, FATAL),
  lasting("the output limit", { fault: "output_limit" }, FATAL),
  lasting("a refusal", { fault: "refusal" }, ["fatal_failure", "model_refused"]),

  {
    ...withSubagents(
      "two subagents that each get one error",
      {
        "Do the left part.": subagent({ status: 529, times: 1 }, "left"),
        "Do the right part.": subagent({ fault: "error_event_midway", times: 1 }, "right"),
      },
      ["left", "parent", "right"],
    ),
    short: ["claude"],
  },
  withSubagents(
    "two subagents that are each refused",
    { "Do the left part.": [{ status: 400 }], "Do the right part.": [{ status: 400 }] },
    ["parent"],
  ),
  {
    ...withSubagents(
      "a subagent whose 500s last, while the parent goes on",
      { "Do the left part.": [{ status: 500 }] },
      ["parent"],
    ),
    // The gateway's retries and then the harness's own must run out.
    minutes: 10,
  },
];

export const rowsFor = (harness) =>
  ROWS.filter(
    ({ apis = [SETUPS[harness].api], harnesses = [harness] }) =>
      apis.includes(SETUPS[harness].api) && harnesses.includes(harness),
  );

/** Gives the model the row's script. `onAsked` is called at the first request that takes a step. */
export function play(model, { steps: [first, ...rest], subagents }, onAsked) {
  const announced = () => {
    onAsked();
    return first;
  };
  model.script([announced, ...rest], subagents);
}

/** What the model saw of a turn, and whether the turn did all that the row's script asks. */
export function judge({ steps, subagents = {}, work, mayEndEmpty }, requests, written) {
  const asked = requests.filter(({ isSide }) => !isSide);
  const faults = [steps, ...Object.values(subagents)]
    .flat()
    .filter((step) => step.status ?? step.fault);
  const lines = written.split("\n").filter(Boolean).sort();
  const last = asked.at(-1)?.step;
  const endedWell = last === FINAL || Boolean(mayEndEmpty && last?.fault === "empty");
  return {
    finalText: last?.say ?? "",
    requests: asked.length,
    refused: requests.flatMap(({ refused }) => refused ?? []),
    metEveryFault: faults.every((fault) => asked.some(({ step }) => step === fault)),
    finished: endedWell && lines.join() === work.join(),
  };
}
