import type { ReactNode } from "react";

import type { ErrorDetail, Outcome, TrailEvent } from "../api/types";
import { UNOBSERVED } from "../conversation/DenialState";
import { Badge, Status, type Tone, toneOf } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { CallSummary, ToolCallSummary } from "./CallSummary";
import { type Entry, textOf } from "./entries";
import { OutcomeSummary } from "./OutcomeSummary";
import { UnsettledRequest } from "./UnsettledRequest";

interface Description {
  label: string;
  tone?: Tone;
  body: ReactNode;
}

const ENVELOPE = ["seq", "time", "type", "turn", "by", "call"];

function membersOf(event: TrailEvent) {
  return Object.keys(event)
    .filter((member) => !ENVELOPE.includes(member) && textOf(event, member) !== "")
    .map((member) => `${member.replaceAll("_", " ")}: ${textOf(event, member)}`)
    .join(" · ");
}

const PLAINLY: Record<string, string> = {
  sleep: "The sandbox was put to sleep.",
  reset: "The sandbox was reset.",
  cancel: "Someone cancelled the turn.",
  account: "The agent was asked what stayed blocked.",
};

const aside = (text: string) => text && <p className="words muted">{text}</p>;

export function describe({ first, last, text }: Entry): Description {
  const member = (name: string) => textOf(first, name);
  const target = (
    <>
      {member("kind")} <Exact>{member("target")}</Exact>
    </>
  );
  switch (first.type) {
    case "turn":
      return { label: "Prompt", tone: "plain", body: <p className="words">{member("prompt")}</p> };
    case "text":
      return { label: "Agent says", body: <p className="words">{text?.trim()}</p> };
    case "thought":
      return { label: "Agent thinks", body: aside(text?.trim() ?? "") };
    case "outcome":
      return {
        label: "Outcome",
        tone: toneOf(member("status")),
        body: <OutcomeSummary outcome={first as unknown as Outcome} />,
      };
    case "failure": {
      const { code, message, hint } = first.error as ErrorDetail;
      return {
        label: "Failure",
        tone: "bad",
        body: (
          <>
            <p className="words">
              <code>{code}</code>: {message}
            </p>
            {aside(hint && `Hint: ${hint}`)}
          </>
        ),
      };
    }
    case "command":
      return {
        label: first.terminal ? "Terminal" : "Command",
        body: <CallSummary what={member("command")} exit={last} isCommand />,
      };
    case "file": {
      const what = [member("action"), member("path"), member("destination")].join(" ").trim();
      return { label: "File", body: <CallSummary what={what} exit={last} /> };
    }
    case "port":
      // No result is owed for a connection, so none is shown as awaited.
      return {
        label: "Port",
        body: last ? (
          <CallSummary what={member("port")} exit={last} />
        ) : (
          <p>
            <Exact>{member("port")}</Exact>
          </p>
        ),
      };
    case "exit":
      return {
        label: "Call ended",
        body: <CallSummary what={member("call")} exit={first} isCommand />,
      };
    case "tool_call":
      return { label: "Tool", body: <ToolCallSummary call={first} result={last} /> };
    case "tool_result":
      return { label: "Tool", body: <ToolCallSummary call={first} result={first} /> };
    case "denial":
      return {
        label: "Denial",
        body: (
          <>
            <p>
              {target}{" "}
              {first.quiet ? <Badge>denied quietly</Badge> : <Badge tone="warn">denied</Badge>}
            </p>
            {aside(member("remedy"))}
          </>
        ),
      };
    case "approval": {
      const status = textOf(last ?? first, "status");
      return {
        label: "Request",
        body: (
          <>
            <p>
              {target}{" "}
              {status === "pending" ? (
                <UnsettledRequest id={member("id")} />
              ) : (
                <Status of={status} />
              )}
            </p>
            {first.reason ? aside(`In the agent's words: “${member("reason")}”`) : null}
            {aside(textOf(last ?? first, "cause"))}
          </>
        ),
      };
    }
    case "widened":
      return {
        label: "Allowed",
        body: (
          <>
            <p>{target}</p>
            {first.except ? aside(`Except: ${member("except")}`) : null}
          </>
        ),
      };
    case "notice":
      return {
        label: "Notice",
        tone: "info",
        body: (
          <p className="words">
            <code>{member("reason")}</code>: {member("text")}
          </p>
        ),
      };
    case "missing_tool":
      return {
        label: "Missing tool",
        tone: first.optional ? undefined : "warn",
        body: (
          <p className="words">
            <Exact>{member("name")}</Exact>: {member("reason")}
          </p>
        ),
      };
    case "model_retry":
      return {
        label: "Waiting",
        tone: "warn",
        body: aside(
          `${Math.ceil(Number(first.wait_ms) / 1000)} s, to try again: ${(first.error as ErrorDetail).message}`,
        ),
      };
    case "check_started":
      return { label: "Check", body: <Exact>{member("command")}</Exact> };
    case "check":
      return {
        label: first.exit_code === 0 ? "Check passed" : "Check failed",
        tone: toneOf(first.exit_code === 0 ? "completed" : "fatal_failure"),
        body: aside(`${member("output")}\nExit status ${member("exit_code")}`.trim()),
      };
    case "changes": {
      const { deleted, modified, added } = first.changes as NonNullable<Outcome["changes"]>;
      return {
        label: "To review",
        body: aside(`${deleted} deleted, ${modified} modified, ${added} added`),
      };
    }
    case "pause":
      return { label: "Paused", body: aside(`for the result of ${member("tool")}`) };
    case "resume":
      return {
        label: "Resumed",
        body: aside(`with the ${first.is_error ? "error" : "result"}: ${member("result")}`),
      };
    case "denials_unobserved":
      return { label: "Unobserved", body: aside(UNOBSERVED) };
    default:
      return {
        label: first.type.replaceAll("_", " "),
        body: aside(membersOf(first) || (PLAINLY[first.type] ?? "")),
      };
  }
}
