import type { ErrorDetail, TrailEvent } from "../api/types";

/** One line of the timeline: an event, with the later ones that complete it. */
export interface Entry {
  first: TrailEvent;
  /** A call's result, a request's answer, or the newest piece of a message. */
  last?: TrailEvent;
  /** A message's pieces, joined. */
  text?: string;
  /** How many connections to one port it stands for. */
  times?: number;
  /** What would have ended the call is over, so no result will come. */
  cut?: boolean;
  /** Another entry says the same. */
  repeats?: boolean;
}

/** Any member of an event, as text. The OpenAPI document leaves their types open. */
export function textOf(event: TrailEvent | undefined, member: string) {
  const value = event?.[member] ?? "";
  return typeof value === "string" ? value : JSON.stringify(value);
}

function threadOf(event: TrailEvent) {
  switch (event.type) {
    case "command":
    case "file":
    case "port":
    case "freeze":
    case "exit":
      return event.call ? `call ${textOf(event, "call")}` : undefined;
    case "tool_call":
    case "tool_result":
      // A harness chooses its own ids, and must not supply the result of a call that Carrel made.
      return event.kind === "harness"
        ? `harness ${textOf(event, "turn")} ${textOf(event, "call")}`
        : `tool ${textOf(event, "call")}`;
    case "approval":
      return `approval ${textOf(event, "id")}`;
    case "text":
    case "thought":
      return `${event.type} ${textOf(event, "turn")} ${textOf(event, "message")}`;
  }
}

const isWords = ({ type }: TrailEvent) => type === "text" || type === "thought";

const continues = (event: TrailEvent) =>
  isWords(event) || ["exit", "tool_result", "approval"].includes(event.type);

/** `hasStopped` says that the sandbox of the newest events has ended. */
export function foldIntoEntries(events: TrailEvent[], hasStopped = false) {
  const entries: Entry[] = [];
  const open = new Map<string, Entry>();
  for (const event of events) {
    const thread = threadOf(event);
    const latest = entries.at(-1);
    let entry = thread && continues(event) ? open.get(thread) : undefined;
    if (entry) {
      entry.last = event;
    } else if (
      event.type === "port" &&
      latest?.first.type === "port" &&
      latest.first.port === event.port
    ) {
      // A previewed page opens a connection for each of its files.
      entry = latest;
      entry.times = (entry.times ?? 1) + 1;
    } else {
      entry = { first: event };
      entries.push(entry);
    }
    if (thread) open.set(thread, entry);
    if (isWords(event)) entry.text = (entry.text ?? "") + textOf(event, "text");
  }
  markCutCalls(entries, hasStopped);
  markRepeats(entries);
  return entries;
}

/** A crash leaves no event that ends a call, and a harness may report no result of a cancelled one. */
function markCutCalls(entries: Entry[], hasStopped: boolean) {
  const endedTurns = new Set<unknown>();
  let sandboxEnded = hasStopped;
  let callWasCut = false;
  for (const entry of entries.toReversed()) {
    const { type, turn, status } = entry.first;
    if (type === "started") sandboxEnded = true;
    if (type === "outcome" && status !== "paused") endedTurns.add(turn);
    if (entry.last) continue;
    if (type === "command" || type === "file") entry.cut = sandboxEnded;
    if (type === "tool_call") entry.cut = turn ? endedTurns.has(turn) : callWasCut;
    if (type === "command") callWasCut ||= sandboxEnded;
  }
}

const failureIn = ({ turn, error }: TrailEvent) =>
  JSON.stringify([turn, (error as ErrorDetail | null)?.message]);

/** A turn has its own event for each notice that it delivers, and its outcome quotes its failure and its missing tools. */
function markRepeats(entries: Entry[]) {
  const outcomes = entries.filter(({ first }) => first.type === "outcome");
  const quoted = new Set(outcomes.map(({ first }) => failureIn(first)));
  const raised = new Set<unknown>();
  for (const entry of entries) {
    const { type, turn, text } = entry.first;
    if (type === "failure") entry.repeats = quoted.has(failureIn(entry.first));
    if (type === "missing_tool") entry.repeats = outcomes.some(({ first }) => first.turn === turn);
    if (type === "notice" && turn) entry.repeats = raised.has(text);
    if (type === "notice" && !turn) raised.add(text);
  }
}

/** Whether it only records that things went as they should, or what another entry shows. */
export function isRoutine({ first, repeats }: Entry) {
  if (first.type === "model_request") return !first.error && Number(first.status) < 400;
  if (first.type === "bundle") return first.mounted === true;
  return (
    repeats ||
    ["prompted", "tools_delivered", "stop", "freeze", "exit", "shim", "changes", "saved"].includes(
      first.type,
    )
  );
}

/** The turn that `undo` would take back, as far as these events tell. */
export function undoableTurn(events: TrailEvent[]) {
  let turns: unknown[] = [];
  for (const { type, turn, branch, action } of events) {
    if (type === "turn" || type === "prompt") turns.push(turn);
    if (type === "undo") turns.pop();
    if ((type === "apply" && !branch) || type === "reset" || action === "restore") turns = [];
  }
  return turns.at(-1);
}
