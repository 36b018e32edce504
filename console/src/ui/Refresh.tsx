import type { UseQueryResult } from "@tanstack/react-query";

import { formatClock } from "../lib/format";

/** For a query that runs only on request: when that was, and a button to run it again. */
export function Refresh({ query, onClick }: { query: UseQueryResult; onClick?: () => void }) {
  return (
    <>
      {query.data !== undefined && (
        <span className="muted">As of {formatClock(query.dataUpdatedAt)}</span>
      )}
      <button onClick={onClick ?? (() => void query.refetch())}>Refresh</button>
    </>
  );
}
