import type { TrailEvent } from "../api/types";
import { formatDuration } from "../lib/format";
import { Badge, Status } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { textOf } from "./entries";

// Not "running": after a crash, the event that ends a call can be missing.
const NO_RESULT = <Badge>no result yet</Badge>;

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
  isCommand?: boolean;
}

export function CallSummary({ what, exit, isCommand = false }: CallProps) {
  return (
    <>
      <p>
        <Exact lines>{what}</Exact> {exit ? exitBadge(exit, isCommand) : NO_RESULT}{" "}
        <Duration of={exit} />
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

export function ToolCallSummary({ call, result }: { call: TrailEvent; result?: TrailEvent }) {
  const given = readable(textOf(call, "arguments"));
  const cut = given.length > GLIMPSE_LENGTH;
  const output = textOf(result, "output");
  return (
    <>
      <p>
        <strong>
          <Exact>{textOf(call, "tool")}</Exact>
        </strong>{" "}
        <Exact lines>{cut ? `${given.slice(0, GLIMPSE_LENGTH)}…` : given}</Exact>{" "}
        {result ? <Status of={textOf(result, "result")} /> : NO_RESULT} <Duration of={result} />
        {call.kind === "harness" && <small> · the agent's own report</small>}
      </p>
      {!!result?.error && <p className="words muted">{textOf(result, "error")}</p>}
      {cut && <Folded title="Arguments" text={given} />}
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
