import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { Table } from "../ui/Table";
import { DenialState, UNOBSERVED } from "./DenialState";

export function DenialsTab({ address }: { address: Address }) {
  const ledger = useQuery({
    queryKey: ["denials", address],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/conversations/{id}/denials", {
          params: paramsOf(address),
          signal: promptly(signal),
        }),
      ),
  });
  return (
    <div className="pane">
      <Loaded query={ledger}>
        {({ denials, denials_observed }) => (
          <>
            {!denials_observed && <p className="note warn">{UNOBSERVED}</p>}
            <Table
              label="Denials"
              rows={denials}
              keyOf={(denial) => JSON.stringify(denial)}
              columns={[
                { title: "Target", cell: ({ target }) => <Exact>{target}</Exact> },
                { title: "Kind", cell: ({ kind }) => <span className="whole">{kind}</span> },
                { title: "State", cell: (denial) => <DenialState of={denial} /> },
                { title: "Remedy", cell: ({ remedy }) => <span className="muted">{remedy}</span> },
              ]}
              empty={denials_observed && <Empty title="No denial is recorded." />}
            />
          </>
        )}
      </Loaded>
    </div>
  );
}
