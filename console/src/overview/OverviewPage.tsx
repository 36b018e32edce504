import { useQuery } from "@tanstack/react-query";

import { api, dataOf, promptly } from "../api/client";
import type { Overview } from "../api/types";
import { Status } from "../ui/Badge";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { Table } from "../ui/Table";
import { DiskRoom } from "./DiskRoom";
import { OutcomeChart } from "./OutcomeChart";
import { StartLatency } from "./StartLatency";

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

function Totals({ overview: { nodes, pooled, turns } }: { overview: Overview }) {
  const ready = nodes.filter(({ state }) => state === "ready");
  const heardFrom = nodes.filter(({ state }) => state === "ready" || state === "draining");
  const unlimited = ready.some(({ capacity }) => capacity === null);
  const totals = {
    "Nodes ready": `${ready.length} of ${nodes.length}`,
    "Live sandboxes": sum(heardFrom.map(({ sandboxes }) => sandboxes)),
    Capacity: unlimited ? "No limit" : sum(ready.map(({ capacity }) => capacity ?? 0)),
    "Blank, in the pool": pooled,
    "Turns in 24 hours": turns,
  };
  return (
    <dl className="totals">
      {Object.entries(totals).map(([label, value]) => (
        <div className="card" key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function OverviewPage() {
  const query = useQuery({
    queryKey: ["overview"],
    queryFn: ({ signal }) => dataOf(api.GET("/v1/overview", { signal: promptly(signal) })),
    refetchInterval: 5000,
  });
  return (
    <>
      <PageHeader title="Overview" />
      <Loaded query={query}>
        {(overview) => (
          <>
            <Totals overview={overview} />
            <div className="halves">
              <OutcomeChart outcomes={overview.outcomes} />
              <StartLatency starts={overview.starts} />
            </div>
            <Table
              label="Nodes"
              rows={overview.nodes}
              keyOf={({ id, name }) => id ?? name}
              columns={[
                { title: "Node", cell: ({ name }) => name },
                { title: "State", cell: ({ state }) => <Status of={state} /> },
                { title: "Version", cell: ({ version }) => version },
                { title: "Sandboxes", cell: ({ sandboxes }) => sandboxes },
                { title: "Capacity", cell: ({ capacity }) => capacity ?? "no limit" },
              ]}
            />
            <DiskRoom room={overview.disk} />
          </>
        )}
      </Loaded>
    </>
  );
}
