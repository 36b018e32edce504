import type { Address } from "../api/address";
import type { Outcome } from "../api/types";
import { UndoButton } from "../changes/actions";
import { describeCounts } from "../changes/queries";
import { DenialState, UNOBSERVED } from "../conversation/DenialState";
import { counted } from "../lib/format";
import { hrefOf } from "../lib/route";
import { Status } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { hintFor } from "../ui/hints";

function usageOf({ input_tokens, output_tokens, requests, estimated }: Outcome["usage"]) {
  const tokens = counted(input_tokens + output_tokens, "token");
  return `${estimated ? "about " : ""}${tokens} in ${counted(requests, "request")}`;
}

interface Props {
  outcome: Outcome;
  address: Address;
  undoable: boolean;
}

export function OutcomeSummary({ outcome, address, undoable }: Props) {
  return (
    <>
      <p>
        <Status of={outcome.status} /> {outcome.reason && <code>{outcome.reason}</code>}{" "}
        {outcome.usage.requests > 0 && <small>{usageOf(outcome.usage)}</small>}
      </p>
      {outcome.error && (
        <>
          <p className="words">{outcome.error.message}</p>
          {outcome.error.hint && <p className="words muted">{hintFor(outcome.error.hint)}</p>}
        </>
      )}
      {outcome.denials.map((denial, index) => (
        <p key={index}>
          Denied: {denial.kind} <Exact>{denial.target}</Exact> <DenialState of={denial} />
        </p>
      ))}
      {outcome.missing_tools.map(({ name, reason }) => (
        <p key={name} className="words">
          Missing tool <Exact>{name}</Exact>: {reason}
        </p>
      ))}
      {outcome.pending.map(({ call, tool }) => (
        <p key={call}>
          Needs the result of <Exact>{tool}</Exact>
        </p>
      ))}
      {outcome.changes && (
        <p className="row">
          <a href={hrefOf("conversation", { ...address, tab: "changes" })}>
            To review: {describeCounts(outcome.changes)}
          </a>
          {undoable && <UndoButton address={address} />}
        </p>
      )}
      {outcome.denials_observed === false && <p>{UNOBSERVED}</p>}
    </>
  );
}
