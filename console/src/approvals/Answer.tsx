import { useMutation } from "@tanstack/react-query";
import type { MouseEvent } from "react";

import { api } from "../api/client";
import type { Approval } from "../api/types";
import { formatCountdown } from "../lib/format";
import { useNow } from "../lib/useNow";
import { useSession } from "../shell/session";
import { ErrorNote } from "../ui/ErrorNote";

type Verdict = "approve" | "deny";

export function Answer({ approval }: { approval: Approval }) {
  const { admin } = useSession();
  const leftMs = Date.parse(approval.expires) - useNow(1000);
  const answer = useMutation({
    mutationFn: (verdict: Verdict) =>
      api.POST(`/v1/approvals/{approval}/${verdict}`, {
        params: { path: { approval: approval.id } },
      }),
  });
  const giving = (verdict: Verdict) => ({
    disabled: answer.isPending || answer.isSuccess,
    // The second half of a double click may land on the next request.
    onClick: ({ detail }: MouseEvent) => detail < 2 && answer.mutate(verdict),
  });
  return (
    <>
      <ErrorNote error={answer.error} />
      <div className="row between verdict">
        <span className="muted" role="timer">
          {leftMs > 0 ? `${formatCountdown(leftMs)} left, then it is denied` : "Its time is up"}
        </span>
        <div className="row">
          {!admin && <span className="muted">Only an admin can approve.</span>}
          <button {...giving("deny")}>Deny</button>
          {admin && (
            <button className="primary" {...giving("approve")}>
              Approve
            </button>
          )}
        </div>
      </div>
    </>
  );
}
