import { useQuery } from "@tanstack/react-query";

import { environmentsQuery } from "../api/queries";
import type { Environment } from "../api/types";
import { Loaded } from "../ui/Loaded";

/** Names the environments that a deletion would break. */
export function UsedBy({ uses }: { uses: (environment: Environment) => boolean }) {
  return (
    <Loaded query={useQuery(environmentsQuery)}>
      {(all) => {
        const names = all.filter(uses).map(({ name }) => name);
        return names.length > 0 ? (
          <p className="note warn">These environments name it: {names.join(", ")}.</p>
        ) : (
          <p className="muted">No environment names it.</p>
        );
      }}
    </Loaded>
  );
}

/** A reference without a tag means `latest`. */
export const withTag = (reference: string) =>
  /[:@][^/]*$/.test(reference) ? reference : `${reference}:latest`;
