import type { TrailEvent } from "../api/types";
import { counted } from "../lib/format";
import { textOf } from "./entries";

type Member = (name: string) => string;

const SNAPSHOT_ACTIONS: Record<string, string> = {
  create: "taken",
  restore: "restored",
  remove: "deleted",
};

const SENTENCES: Record<string, (member: Member) => string> = {
  created: (of) => `The conversation was made, in the environment ${of("environment")}.`,
  started: (of) => `Its sandbox started, as generation ${of("generation")}.`,
  sleep: () => "The sandbox was put to sleep.",
  bundle: (of) =>
    `The bundle ${of("name")} is ${of("mounted") === "true" ? "mounted" : `not mounted: ${of("reason")}`}.`,
  narrowed: (of) =>
    of("target") ? `${of("target")} is no longer allowed.` : "Its network rules were changed.",
  signal: (of) => `A command was sent ${of("signal")}.`,
  paused: () => "The sandbox was paused.",
  resumed: () => "The sandbox was resumed.",
  saved: () => "Its files have reached the cluster's bucket.",
  reset: () => "The sandbox was reset.",
  cancel: () => "The turn was cancelled.",
  account: () => "The agent was asked what stayed blocked.",
  freeze: () => "The sandbox's processes stood still for a moment.",
  prompt: (of) => `Typed into ${of("harness")}: ${of("prompt")}`,
  snapshot: (of) => `The snapshot ${of("name")} was ${SNAPSHOT_ACTIONS[of("action")]}.`,
  fork: (of) => `It was copied to ${of("copy")}.`,
  commit: (of) => `Its files became the image ${of("image")}.`,
  apply: (of) =>
    `Applied to ${of("branch") ? `the branch ${of("branch")}` : "the host's files"}: ${of("changes")}.`,
  discard: (of) => `Discarded: ${of("changes")}.`,
  undo: (of) => `A turn was undone. Left to review: ${of("changes")}.`,
  git: (of) => of("message"),
  changes_unknown: (of) => of("message"),
  connection_failed: (of) => `${of("target")} is allowed, but: ${of("error")}.`,
  unlisted: (of) =>
    `Too many to list: ${counted(Number(of("denials")), "more denial")}, and ${counted(Number(of("failed_connections")), "more failed connection")}.`,
  repeated: (of) =>
    `The same ${of("of").replaceAll("_", " ")} came ${counted(Number(of("times")), "more time")}.`,
  trimmed: (of) => `${counted(Number(of("events")), "older event")} had to make room.`,
};

const ENVELOPE = ["seq", "time", "type", "turn", "by", "call"];

/** Words for an event that needs no layout of its own. An unknown one has its members listed. */
export function sentenceFor(event: TrailEvent) {
  const member: Member = (name) => textOf(event, name);
  if (Object.hasOwn(SENTENCES, event.type)) return SENTENCES[event.type]!(member);
  return Object.keys(event)
    .filter((name) => !ENVELOPE.includes(name) && member(name) !== "")
    .map((name) => `${name.replaceAll("_", " ")}: ${member(name)}`)
    .join(" · ");
}
