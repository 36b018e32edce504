import type { ReactNode } from "react";

export type Tone = "good" | "bad" | "warn" | "info" | "plain";

const TONES: Record<string, Tone> = {
  active: "good",
  added: "good",
  approved: "good",
  completed: "good",
  ok: "good",
  ready: "good",
  running: "good",
  asleep: "info",
  modified: "info",
  paused: "info",
  blocked: "warn",
  denied: "warn",
  draining: "warn",
  pending: "info",
  refused: "warn",
  deleted: "bad",
  error: "bad",
  failed: "bad",
  fatal_failure: "bad",
  lost: "bad",
  retryable_failure: "bad",
};

export const toneOf = (status: string) => (Object.hasOwn(TONES, status) ? TONES[status]! : "plain");

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function Status({ of }: { of: string }) {
  return <Badge tone={toneOf(of)}>{of.replaceAll("_", " ")}</Badge>;
}
