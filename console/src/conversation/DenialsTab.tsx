import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import { fetchNewestEvents } from "../api/queries";
import { ON_REQUEST } from "../api/queryClient";
import type { StoredDenial } from "../api/types";
import { counted } from "../lib/format";
import { textOf } from "../timeline/entries";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { Table } from "../ui/Table";
import { AllowButton } from "./AllowButton";
import { DenialState, UNOBSERVED } from "./DenialState";
import type { TabProps } from "./TabProps";

const EVENTS_SEARCHED = 1000;

export function DenialsTab({ address }: TabProps) {
  const query = useQuery({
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
    <Loaded query={query}>
      {({ denials, denials_observed, unlisted_denials }) => (
        <>
          {!denials_observed && <p className="note warn">{UNOBSERVED}</p>}
          {denials.length > 0 ? (
            <DenialTable address={address} denials={denials} />
          ) : (
            denials_observed && <Empty title="No denial is recorded." />
          )}
          {unlisted_denials > 0 && (
            <p className="muted">Not listed: {counted(unlisted_denials, "further attempt")}.</p>
          )}
        </>
      )}
    </Loaded>
  );
}

function DenialTable({ address, denials }: { address: Address; denials: StoredDenial[] }) {
  // A denial has only a hash of a call's arguments, and its request's event has them whole.
  const subjects = denials.flatMap(({ subject }) => subject ?? []);
  const requests = useQuery({
    ...ON_REQUEST,
    queryKey: ["denied calls", address, subjects],
    enabled: subjects.length > 0,
    queryFn: async ({ signal }) => {
      const { events } = await fetchNewestEvents(address, { limit: EVENTS_SEARCHED }, signal);
      return events.filter(({ type }) => type === "approval");
    },
  }).data;
  function targetCell({ target, subject }: StoredDenial) {
    const request = subject ? requests?.find((event) => event.subject === subject) : undefined;
    return (
      <>
        <Exact>{target}</Exact>
        {request && (
          <p className="muted">
            <Exact>{textOf(request, "arguments")}</Exact>
          </p>
        )}
      </>
    );
  }
  return (
    <Table
      label="Denials"
      rows={denials}
      keyOf={({ kind, target, subject, quiet }) => JSON.stringify([kind, target, subject, quiet])}
      columns={[
        { title: "Target", cell: targetCell },
        { title: "Kind", cell: ({ kind }) => kind },
        { title: "State", cell: (denial) => <DenialState of={denial} /> },
        {
          title: "Remedy",
          prose: true,
          cell: ({ remedy }) => <span className="muted">{remedy}</span>,
        },
      ]}
      actions={(denial) => !denial.resolved && <AllowButton address={address} denial={denial} />}
    />
  );
}
