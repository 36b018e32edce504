import { useMutation } from "@tanstack/react-query";

import { api, dataOf } from "../api/client";
import type { Overview } from "../api/types";
import { formatBytes } from "../lib/format";
import { hrefOf } from "../lib/route";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";

const MOST_LISTED = 20;

export function DiskRoom({ room }: { room: Overview["disk"] }) {
  // Measuring walks every file, so it waits for a person to ask.
  const usage = useMutation({ mutationFn: () => dataOf(api.GET("/v1/disk-usage")) });
  const items = usage.data?.items ?? [];
  return (
    <section className="stack" aria-label="Disk">
      <div className="card row between">
        <h2>Disk</h2>
        {room && (
          <span className="row">
            <meter
              aria-label="Used"
              max={room.total_bytes}
              value={room.total_bytes - room.free_bytes}
            />
            {formatBytes(room.free_bytes)} free of {formatBytes(room.total_bytes)}, on the node that
            answered
          </span>
        )}
        <button disabled={usage.isPending} onClick={() => usage.mutate()}>
          {usage.isPending ? "Measuring…" : "Show what takes the room"}
        </button>
      </div>
      <ErrorNote error={usage.error} />
      <Table
        label="What takes the room"
        rows={items.slice(0, MOST_LISTED)}
        keyOf={({ kind, tenant, conversation }) => JSON.stringify([kind, tenant, conversation])}
        columns={[
          { title: "Kind", cell: ({ kind }) => kind },
          {
            title: "Conversation",
            cell: ({ conversation: id, tenant }) =>
              id && tenant ? (
                <a href={hrefOf("conversation", { id, tenant })}>
                  <Exact>{id}</Exact>
                </a>
              ) : (
                "–"
              ),
          },
          { title: "Tenant", cell: ({ tenant }) => tenant ?? "–" },
          { title: "Size", cell: ({ bytes }) => formatBytes(bytes) },
          { title: "Last active", cell: ({ last_active }) => <RelativeTime of={last_active} /> },
        ]}
      />
      {items.length > MOST_LISTED && (
        <small>
          These are the {MOST_LISTED} largest of {items.length}.
        </small>
      )}
    </section>
  );
}
