import type { ReactNode } from "react";

import type { Address } from "../api/address";
import type { ChangeCounts, ErrorDetail, Outcome, TrailEvent } from "../api/types";
import { describeCounts } from "../changes/queries";
import { AllowButton } from "../conversation/AllowButton";
import { UNOBSERVED } from "../conversation/DenialState";
import { counted } from "../lib/format";
import { noticeText } from "../lib/notices";
import { Badge, Status, type Tone, toneOf } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { hintFor } from "../ui/hints";
import { CallSummary, ToolCallSummary } from "./CallSummary";
import { CellPictures } from "./CellPictures";
import { type Entry, textOf } from "./entries";
import { OutcomeSummary } from "./OutcomeSummary";
import { sentenceFor } from "./sentences";
import { UnsettledRequest } from "./UnsettledRequest";

interface Description {
  label: string;
  tone?: Tone;
  body: ReactNode;
}

function callerOf(event?: TrailEvent) {
  const by = textOf(event, "by");
  return by && (by === "owner" ? "by the daemon's owner" : `by the token ${by}`);
}

export interface Setting {
  address: Address;
  /** The entry is the outcome of the turn that an undo would take back. */
  undoable: boolean;
}

const aside = (text: string) => text && <p className="words muted">{text}</p>;

export function describe(
  { first, last, text, times, cut }: Entry,
  { address, undoable }: Setting,
): Description {
  const who = callerOf(first);
  const member = (name: string) => textOf(first, name);
  const target = (
    <>
      {member("kind")} <Exact>{member("target")}</Exact>
    </>
  );
  switch (first.type) {
    case "turn":
      return {
        label: "Prompt",
        tone: "plain",
        body: (
          <>
            <p className="words">{member("prompt")}</p>
            <small>
              {member("harness")} · {who}
            </small>
          </>
        ),
      };
    case "text":
      return { label: "Agent says", body: <p className="words">{text?.trim()}</p> };
    case "thought":
      return { label: "Agent thinks", body: aside(text?.trim() ?? "") };
    case "outcome":
      return {
        label: "Outcome",
        tone: toneOf(member("status")),
        body: (
          <OutcomeSummary
            outcome={first as unknown as Outcome}
            address={address}
            undoable={undoable}
          />
        ),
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
            {aside(hint && hintFor(hint))}
          </>
        ),
      };
    }
    case "command":
      return {
        label: first.terminal ? "Terminal" : first.language ? "Cell" : "Command",
        body: (
          <>
            <CallSummary
              what={member("command")}
              exit={last}
              cut={cut}
              who={`as ${member("user")}${who && `, ${who}`}`}
              isCommand
            />
            {!!last?.pictures && (
              <CellPictures address={address} call={member("call")} count={Number(last.pictures)} />
            )}
          </>
        ),
      };
    case "file": {
      const what = [member("action"), member("path"), member("destination")].join(" ").trim();
      // An upload through the E2B API is recorded once it is done.
      const body = first.call ? (
        <CallSummary what={what} exit={last} cut={cut} who={who} />
      ) : (
        <Exact>{what}</Exact>
      );
      return { label: "File", body };
    }
    case "port":
      return {
        label: "Port",
        body: (
          <p>
            <Exact>{member("port")}</Exact>{" "}
            <small>
              {counted(times ?? 1, "connection")} · {who}
            </small>
          </p>
        ),
      };
    case "exit":
      return {
        label: "Call ended",
        body: <CallSummary what="An earlier call" exit={first} isCommand />,
      };
    case "tool_call":
      return { label: "Tool", body: <ToolCallSummary call={first} result={last} cut={cut} /> };
    case "tool_result":
      return { label: "Tool", body: <ToolCallSummary call={first} result={first} /> };
    case "denial":
      return {
        label: "Denial",
        body: (
          <>
            <p>
              {target}{" "}
              {first.quiet ? <Badge>denied quietly</Badge> : <Badge tone="warn">denied</Badge>}{" "}
              <AllowButton
                address={address}
                denial={{
                  kind: member("kind"),
                  target: member("target"),
                  remedy: member("remedy"),
                }}
              />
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
              )}{" "}
              {status !== "pending" && <small>{callerOf(last ?? first)}</small>}
            </p>
            {!!first.arguments && (
              <p>
                <Exact lines>{member("arguments")}</Exact>
              </p>
            )}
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
            <p>
              {target} <small>{who}</small>
            </p>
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
            <code>{member("reason")}</code>: {noticeText(member("text"))}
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
      return { label: "Check", body: <Exact lines>{member("command")}</Exact> };
    case "check":
      return {
        label: first.exit_code === 0 ? "Check passed" : "Check failed",
        tone: toneOf(first.exit_code === 0 ? "completed" : "fatal_failure"),
        body: aside(`${member("output")}\nExit status ${member("exit_code")}`.trim()),
      };
    case "changes":
      return { label: "To review", body: aside(describeCounts(first.changes as ChangeCounts)) };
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
        body: (
          <p className="words muted">
            {sentenceFor(first)} {who && <small>· {who}</small>}
          </p>
        ),
      };
  }
}
