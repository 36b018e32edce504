import type { Approval } from "../api/types";
import { hrefOf } from "../lib/route";
import { useAddressOf } from "../shell/session";
import { Exact } from "../ui/Exact";
import { Answer } from "./Answer";
import { Settlement } from "./Settlement";

const WISHES = { network: "to reach", path: "for access to", tool: "to call" };

function scopeOf({ kind, conversation }: Approval) {
  if (kind === "tool") return "An approval is for this one call.";
  const span = conversation === null ? "this sandbox's life" : "the conversation";
  const opens = `An approval opens it for the rest of ${span}.`;
  return kind === "network"
    ? `The host is reached from the machine that runs Carrel. ${opens}`
    : opens;
}

export function ApprovalCard({ approval, waits }: { approval: Approval; waits: boolean }) {
  const { conversation, tenant, environment } = approval;
  const addressOf = useAddressOf();
  return (
    <article className="card stack approval" aria-label={`Request for ${approval.target}`}>
      <p>
        {conversation === null ? (
          "A sandbox without a conversation"
        ) : (
          <a href={hrefOf("conversation", { ...addressOf({ id: conversation, tenant }) })}>
            <Exact>{conversation}</Exact>
          </a>
        )}{" "}
        <span className="muted">
          (tenant {tenant}, environment {environment})
        </span>{" "}
        asks {WISHES[approval.kind]}
      </p>
      <p className="target">
        <Exact>{approval.target}</Exact>
      </p>
      {approval.arguments !== null && (
        <pre>
          <Exact lines>{approval.arguments}</Exact>
        </pre>
      )}
      <p>{scopeOf(approval)}</p>
      {approval.caveat && <p className="note warn words">{approval.caveat}</p>}
      {approval.reason && (
        <figure className="quote">
          <figcaption>The agent's words, not checked by Carrel</figcaption>
          <blockquote className="words">{approval.reason}</blockquote>
        </figure>
      )}
      {waits ? <Answer approval={approval} /> : <Settlement id={approval.id} />}
    </article>
  );
}
