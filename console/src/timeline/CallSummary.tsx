import type { TrailEvent } from "../api/types";
import { formatDuration } from "../lib/format";
import { Badge, Status } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { textOf } from "./entries";

function NoResult({ cut }: { cut?: boolean }) {
  return <Badge>{cut ? "ended without a result" : "no result yet"}</Badge>;
}

function exitBadge(exit: TrailEvent, isCommand: boolean) {
  if (exit.error) return <Badge tone="bad">failed</Badge>;
  if (exit.timed_out) return <Badge tone="bad">timed out</Badge>;
  if (exit.oom_killed) return <Badge tone="bad">out of memory</Badge>;
  if (!isCommand && exit.exit_code === 0) return <Badge tone="good">done</Badge>;
  return (
    <Badge tone={exit.exit_code === 0 ? "good" : "bad"}>exit {textOf(exit, "exit_code")}</Badge>
  );
}

function Duration({ of }: { of?: TrailEvent }) {
  return typeof of?.duration_ms === "number" && <small>{formatDuration(of.duration_ms)}</small>;
}

interface CallProps {
  what: string;
  exit?: TrailEvent;
  cut?: boolean;
  isCommand?: boolean;
  /** Who asked for it. */
  who?: string;
}

export function CallSummary({ what, exit, cut, isCommand = false, who }: CallProps) {
  return (
    <>
      <p>
        <Exact lines>{what}</Exact> {exit ? exitBadge(exit, isCommand) : <NoResult cut={cut} />}{" "}
        <Duration of={exit} /> {who && <small>· {who}</small>}
      </p>
      {!!exit?.error && <p className="words muted">{textOf(exit, "error")}</p>}
    </>
  );
}

/** A lone text argument, such as a shell's command, reads better without its JSON. */
function readable(json: string) {
  try {
    const values = Object.values(JSON.parse(json) as object);
    return values.length === 1 && typeof values[0] === "string" ? values[0] : json;
  } catch {
    return json;
  }
}

const GLIMPSE_LENGTH = 200;

const glimpseOf = (text: string) =>
  text.length > GLIMPSE_LENGTH ? `${text.slice(0, GLIMPSE_LENGTH)}…` : text;

export function ToolCallSummary(props: { call: TrailEvent; result?: TrailEvent; cut?: boolean }) {
  const { call, result } = props;
  const given = readable(textOf(call, "arguments"));
  // Some harnesses give a whole command as the tool's name.
  const name = textOf(call, "tool");
  const isNamedByCommand = /\s/.test(name) && given === name;
  const output = textOf(result, "output");
  return (
    <>
      <p>
        {!isNamedByCommand && (
          <strong>
            <Exact lines>{glimpseOf(name)}</Exact>{" "}
          </strong>
        )}
        <Exact lines>{glimpseOf(given)}</Exact>{" "}
        {result ? <Status of={textOf(result, "result")} /> : <NoResult cut={props.cut} />}{" "}
        <Duration of={result} />
        {call.kind === "harness" && <small> · the agent's own report</small>}
      </p>
      {!!result?.error && <p className="words muted">{textOf(result, "error")}</p>}
      {name.length > GLIMPSE_LENGTH && !isNamedByCommand && <Folded title="Title" text={name} />}
      {given.length > GLIMPSE_LENGTH && <Folded title="Arguments" text={given} />}
      {output && <Folded title="Output" text={output} />}
    </>
  );
}

function Folded({ title, text }: { title: string; text: string }) {
  return (
    <details>
      <summary>{title}</summary>
      <pre>{text}</pre>
    </details>
  );
}
