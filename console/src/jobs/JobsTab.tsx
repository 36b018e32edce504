import { useQuery } from "@tanstack/react-query";

import { environmentsQuery, jobsQuery } from "../api/queries";
import type { TabProps } from "../conversation/TabProps";
import { WakeGate } from "../conversation/WakeGate";
import { replaceWith, useHrefWith, useRoute } from "../lib/route";
import { Badge, Status } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { SandboxLog } from "./SandboxLog";
import { StopButton } from "./StopButton";

export function JobsTab({ address, conversation }: TabProps) {
  const { job, service } = useRoute().params;
  const hrefWith = useHrefWith();
  const jobs = useQuery(jobsQuery(address));
  const services =
    useQuery(environmentsQuery).data?.find(({ name }) => name === conversation.environment)
      ?.services ?? [];
  const logButton = (of: { job?: string; service?: string }) => (
    <button
      aria-label={`Log of ${of.job ?? of.service}`}
      onClick={() => replaceWith(hrefWith({ job: of.job, service: of.service }))}
    >
      Log
    </button>
  );
  if (job || service)
    return (
      <>
        <div className="row between">
          <h2>
            {job ? "Job" : "Service"}{" "}
            <Exact>{jobs.data?.find((each) => each.job === job)?.command ?? job ?? service!}</Exact>
          </h2>
          <button onClick={() => replaceWith(hrefWith({ job: undefined, service: undefined }))}>
            All jobs
          </button>
        </div>
        <WakeGate address={address} purpose="read the log">
          <SandboxLog
            address={address}
            of={{ job, service }}
            asleep={conversation.state !== "running"}
          />
        </WakeGate>
      </>
    );
  return (
    <>
      <Table
        label="Services"
        rows={services}
        keyOf={(name) => name}
        columns={[{ title: "Service", cell: (name) => name }]}
        actions={(name) => logButton({ service: name })}
      />
      <Loaded query={jobs}>
        {(rows) => (
          <Table
            label="Jobs"
            rows={rows}
            keyOf={(row) => row.job}
            columns={[
              { title: "Job", cell: (row) => <code>{row.job}</code> },
              {
                title: "Command",
                prose: true,
                cell: ({ command, terminal }) => (
                  <>
                    <Exact lines>{command}</Exact> {terminal && <Badge>terminal</Badge>}
                  </>
                ),
              },
              {
                title: "State",
                cell: ({ state, exit_code }) =>
                  exit_code === null ? (
                    <Status of={state} />
                  ) : (
                    <Badge tone={exit_code === 0 ? "good" : "bad"}>exit {exit_code}</Badge>
                  ),
              },
              { title: "Started", cell: ({ started }) => <RelativeTime of={started} /> },
            ]}
            actions={(row) => (
              <>
                {!row.terminal && logButton({ job: row.job })}
                {row.state === "running" && <StopButton address={address} job={row.job} />}
              </>
            )}
            empty={
              <Empty title="It has had no job." command="carrel exec -c ID --detach -- make" />
            }
          />
        )}
      </Loaded>
    </>
  );
}
