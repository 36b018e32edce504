import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, dataOf, promptly } from "../api/client";
import { Status } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { LogView } from "../ui/LogView";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";

export function Builds() {
  const [shown, setShown] = useState<string>();
  const query = useQuery({
    queryKey: ["builds"],
    queryFn: ({ signal }) => dataOf(api.GET("/v1/builds", { signal: promptly(signal) })),
  });
  return (
    <>
      <h2>Builds</h2>
      <Loaded query={query}>
        {({ builds }) => (
          <Table
            label="Builds"
            rows={builds}
            keyOf={({ id }) => id}
            columns={[
              { title: "Image", cell: ({ name }) => name },
              { title: "State", cell: ({ state }) => <Status of={state} /> },
              { title: "Started", cell: ({ started }) => <RelativeTime of={started} /> },
              {
                title: "Error",
                prose: true,
                cell: ({ error }) => <span className="words">{error ?? "–"}</span>,
              },
            ]}
            actions={({ id, name }) => (
              <button
                aria-label={`Log of ${name}`}
                aria-pressed={id === shown}
                onClick={() => setShown(id === shown ? undefined : id)}
              >
                Log
              </button>
            )}
            empty={
              <Empty
                title="This node has built nothing since it started."
                command="carrel image build . -t app"
              />
            }
          />
        )}
      </Loaded>
      {shown && <BuildLog key={shown} build={shown} />}
    </>
  );
}

function BuildLog({ build }: { build: string }) {
  const log = useQuery({
    queryKey: ["build log", build],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/builds/{build}/log", {
          params: { path: { build } },
          signal: promptly(signal),
        }),
      ),
  });
  return <Loaded query={log}>{(data) => <LogView label="The build's log" log={data} />}</Loaded>;
}
