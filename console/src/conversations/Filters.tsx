import { useQuery } from "@tanstack/react-query";

import { environmentsQuery } from "../api/queries";
import { hrefOf, replaceWith } from "../lib/route";
import { useSession } from "../shell/session";

export type Filter = Partial<Record<"search" | "state" | "environment" | "tenant", string>>;

export function Filters({ filter }: { filter: Filter }) {
  const { admin } = useSession();
  const environments = useQuery(environmentsQuery).data?.map(({ name }) => name) ?? [];
  const bind = (name: keyof Filter) => ({
    value: filter[name] ?? "",
    onChange: ({ target }: { target: { value: string } }) =>
      replaceWith(hrefOf("conversations", { ...filter, [name]: target.value })),
  });
  return (
    <div className="row filters" role="search">
      <input type="search" aria-label="Search ids" placeholder="Search ids" {...bind("search")} />
      <select aria-label="State" {...bind("state")}>
        <option value="">Any state</option>
        <option>running</option>
        <option>asleep</option>
        <option>empty</option>
      </select>
      <select aria-label="Environment" {...bind("environment")}>
        <option value="">Any environment</option>
        {[...new Set([...environments, filter.environment])].map(
          (name) => name && <option key={name}>{name}</option>,
        )}
      </select>
      {admin && <input aria-label="Tenant" placeholder="Any tenant" {...bind("tenant")} />}
    </div>
  );
}
