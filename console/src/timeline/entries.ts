import type { TrailEvent } from "../api/types";

/** One line of the timeline: an event, with the later ones that complete it. */
export interface Entry {
  first: TrailEvent;
  /** A call's result, a request's answer, or the newest piece of a message. */
  last?: TrailEvent;
  /** A message's pieces, joined. */
  text?: string;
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

export function foldIntoEntries(events: TrailEvent[]) {
  const entries: Entry[] = [];
  const open = new Map<string, Entry>();
  for (const event of events) {
    const thread = threadOf(event);
    let entry = thread && continues(event) ? open.get(thread) : undefined;
    if (entry) {
      entry.last = event;
    } else {
      entry = { first: event };
      entries.push(entry);
      if (thread) open.set(thread, entry);
    }
    if (isWords(event)) entry.text = (entry.text ?? "") + textOf(event, "text");
  }
  return entries;
}

/** Whether it only records that things went as they should. */
export function isRoutine({ first }: Entry) {
  if (first.type === "model_request") return !first.error && Number(first.status) < 400;
  if (first.type === "bundle") return first.mounted === true;
  return ["prompted", "tools_delivered", "stop"].includes(first.type);
}
