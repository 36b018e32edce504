import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";

import { formatClock } from "../lib/format";
import { useConnectionLost } from "../shell/session";
import { ErrorNote } from "./ErrorNote";

interface Props<Data> {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}

/** Shows a query's data, and says so if that could not be refreshed. */
export function Loaded<Data>({ query, children }: Props<Data>) {
  const toldByBanner = useConnectionLost();
  if (query.data === undefined)
    return query.error ? <ErrorNote error={query.error} /> : <Loading />;
  return (
    <>
      {query.error && !toldByBanner && (
        <p className="note warn words" role="alert">
          Not live: this is from {formatClock(query.dataUpdatedAt)}, since {query.error.message}.
        </p>
      )}
      {children(query.data)}
    </>
  );
}

export function Loading() {
  return (
    <p className="loading muted" role="status">
      Loading…
    </p>
  );
}
