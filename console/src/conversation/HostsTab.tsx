import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import { formatBytes } from "../lib/format";
import { useSession } from "../shell/session";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import type { TabProps } from "./TabProps";

export function HostsTab({ address, conversation }: TabProps) {
  const { admin } = useSession();
  const query = useQuery({
    queryKey: ["connections", address],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/conversations/{id}/connections", {
          params: paramsOf(address),
          signal: promptly(signal),
        }),
      ),
  });
  return (
    <>
      <Loaded query={query}>
        {({ connections, suggested }) => (
          <>
            <Table
              label="Hosts reached"
              rows={connections}
              keyOf={({ target }) => target}
              columns={[
                { title: "Host", cell: ({ target }) => <Exact>{target}</Exact> },
                { title: "Connections", cell: (row) => row.connections.toLocaleString() },
                { title: "Failed", cell: (row) => row.failed.toLocaleString() },
                { title: "Sent", cell: (row) => formatBytes(row.sent_bytes) },
                { title: "Received", cell: (row) => formatBytes(row.received_bytes) },
                { title: "Last", cell: (row) => <RelativeTime of={row.last} /> },
              ]}
              empty={<Empty title="It has reached no host." />}
            />
            {suggested.length > 0 && (
              <figure className="stack">
                <figcaption className="muted">An environment that allows just these:</figcaption>
                <pre>{`[network]\nallow = ${JSON.stringify(suggested).replaceAll('","', '", "')}`}</pre>
              </figure>
            )}
          </>
        )}
      </Loaded>
      <Table
        label="Allowed"
        rows={conversation.allowed}
        keyOf={(target) => target}
        columns={[
          {
            title: "Allowed for this conversation alone",
            prose: true,
            cell: (target) => <Exact>{target}</Exact>,
          },
        ]}
        actions={(target) => admin && <TakeBack address={address} target={target} />}
      />
    </>
  );
}

function TakeBack({ address, target }: { address: Address; target: string }) {
  return (
    <DialogButton
      label="Take back"
      subject={target}
      title={
        <>
          Take back <Exact>{target}</Exact>?
        </>
      }
      submit="Take back"
      action={() =>
        api.POST("/v1/conversations/{id}/allow", {
          params: paramsOf(address),
          body: { target, remove: true },
        })
      }
    >
      <p>For a path, this ends the sandbox's processes.</p>
    </DialogButton>
  );
}
