import { useQuery } from "@tanstack/react-query";

import { api, dataOf, promptly } from "../api/client";
import type { Conversation } from "../api/types";
import { goTo, hrefOf, useHrefWith, useRoute } from "../lib/route";
import { useDebounced } from "../lib/useDebounced";
import { useAddressOf, useSession } from "../shell/session";
import { Status } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { ConversationActions } from "./ConversationActions";
import { type Filter, Filters } from "./Filters";
import { NewConversation } from "./NewConversation";
import { shownStateOf } from "./state";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

export function ConversationsPage() {
  const { search, state, environment, tenant, after } = useRoute().params;
  const filter = { search, state, environment, tenant };
  const asked = { ...filter, search: search?.trim(), tenant: tenant?.trim() };
  const settled = useDebounced(JSON.stringify(asked), TYPING_PAUSE_MS);
  return (
    <>
      <PageHeader title="Conversations">
        <NewConversation />
      </PageHeader>
      <Filters filter={filter} />
      <Matches filter={JSON.parse(settled) as Filter} cursors={after?.split(".") ?? []} />
    </>
  );
}

/** `cursors` has one for each page before this one. */
function Matches({ filter, cursors }: { filter: Filter; cursors: string[] }) {
  const { admin } = useSession();
  const hrefWith = useHrefWith();
  const setCursors = (all: string[]) => goTo(hrefWith({ after: all.join(".") }));
  const query = {
    ...filter,
    state: filter.state as Conversation["state"] | undefined,
    tenant: (admin && filter.tenant) || undefined,
    all_tenants: (admin && !filter.tenant) || undefined,
    limit: PAGE_SIZE,
    cursor: cursors.at(-1),
  };
  const page = useQuery({
    queryKey: ["conversations", query],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/v1/conversations", { params: { query }, signal: promptly(signal) })),
  });
  const next = page.data?.next_cursor;
  const narrowed = cursors.length > 0 || Object.values(filter).some(Boolean);
  return (
    <>
      <Loaded query={page}>
        {({ conversations }) => <ConversationTable rows={conversations} narrowed={narrowed} />}
      </Loaded>
      {(next || cursors.length > 0) && (
        <nav className="row end" aria-label="Pages of the list">
          <span className="muted">Page {cursors.length + 1}</span>
          <button disabled={cursors.length === 0} onClick={() => setCursors(cursors.slice(0, -1))}>
            Previous
          </button>
          <button disabled={!next} onClick={() => setCursors([...cursors, next!])}>
            Next
          </button>
        </nav>
      )}
    </>
  );
}

function ConversationTable({ rows, narrowed }: { rows: Conversation[]; narrowed: boolean }) {
  const { admin } = useSession();
  const addressOf = useAddressOf();
  return (
    <Table
      label="Conversations"
      rows={rows}
      keyOf={({ tenant, id }) => `${tenant}/${id}`}
      columns={[
        {
          title: "Id",
          cell: (row) => (
            <a href={hrefOf("conversation", { ...addressOf(row) })}>
              <Exact>{row.id}</Exact>
            </a>
          ),
        },
        { title: "State", cell: (row) => <Status of={shownStateOf(row)} /> },
        admin && { title: "Tenant", cell: (row) => row.tenant },
        { title: "Environment", cell: (row) => row.environment },
        { title: "Last active", cell: (row) => <RelativeTime of={row.last_active} /> },
      ]}
      actions={(row) => <ConversationActions conversation={row} />}
      empty={
        narrowed ? (
          <Empty title="No conversation matches." />
        ) : (
          <Empty title="No conversations yet." command="carrel exec -c my-project -- echo hello" />
        )
      }
    />
  );
}
