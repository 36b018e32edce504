import { useQuery } from "@tanstack/react-query";

import { paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { hrefOf } from "../lib/route";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";

const MOST_ASKED = 200;

/** Only a sandbox's own node knows its mounts, so each running conversation is asked. */
async function findOldMounts(environment: string, signal: AbortSignal) {
  const filter = { environment, state: "running", all_tenants: true };
  const running = await allPages(
    (query) => api.GET("/v1/conversations", { params: { query: { ...query, ...filter } }, signal }),
    (page) => page.conversations,
  );
  const old = [];
  for (const { id, tenant } of running.slice(0, MOST_ASKED)) {
    const asking = async () =>
      dataOf(api.GET("/v1/conversations/{id}", { params: paramsOf({ id, tenant }), signal }));
    if ((await asking().catch(() => undefined))?.old_mounts) old.push({ id, tenant });
  }
  return { old, unasked: Math.max(0, running.length - MOST_ASKED) };
}

export function OldMounts({ environment }: { environment: string }) {
  const { data, error } = useQuery({
    queryKey: ["old mounts", environment],
    queryFn: ({ signal }) => findOldMounts(environment, signal),
    refetchInterval: ({ state }) => !!state.data?.old.length && SLOW_POLL_MS,
  });
  if (!data?.old.length) return <ErrorNote error={error} />;
  return (
    <div className="note warn" role="status">
      <p>These sandboxes still have an earlier revision's mounts, until each is put to sleep:</p>
      <ul className="row">
        {data.old.map((address) => (
          <li key={`${address.tenant} ${address.id}`}>
            <a href={hrefOf("conversation", address)}>
              <Exact>{address.id}</Exact>
            </a>
          </li>
        ))}
      </ul>
      {data.unasked > 0 && <p>{data.unasked} more are running, and were not looked at.</p>}
    </div>
  );
}
