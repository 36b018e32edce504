import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { environmentsQuery } from "../api/queries";
import { ON_REQUEST } from "../api/queryClient";
import { shortDigest } from "../lib/format";
import { useSession } from "../shell/session";
import { Badge } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { Refresh } from "../ui/Refresh";
import { Table } from "../ui/Table";
import type { TabProps } from "./TabProps";
import { WakeGate } from "./WakeGate";

export function ToolsTab(props: TabProps) {
  return (
    <>
      <Grants environment={props.conversation.environment} />
      <Table
        label="Bundles"
        rows={props.conversation.bundles}
        keyOf={({ name }) => name}
        columns={[
          { title: "Bundle", cell: ({ name }) => <Exact>{name}</Exact> },
          {
            title: "State",
            cell: ({ mounted }) =>
              mounted ? <Badge tone="good">mounted</Badge> : <Badge tone="warn">not mounted</Badge>,
          },
          {
            title: "Build",
            cell: ({ digest }) =>
              digest ? <code className="whole">{shortDigest(digest)}</code> : "–",
          },
          { title: "Reason", prose: true, cell: ({ reason }) => reason ?? "–" },
        ]}
      />
      <WakeGate address={props.address} purpose="list its tools">
        <Tools address={props.address} />
      </WakeGate>
    </>
  );
}

/** A tool that is not granted is in neither list, so this says why. */
function Grants({ environment }: { environment: string }) {
  const ofToken = useSession().grants;
  const ofEnvironment = useQuery(environmentsQuery).data?.find(
    ({ name }) => name === environment,
  )?.grants;
  const note = (whose: string, grants: string[]) => (
    <p className="note info">
      {whose} leave out every declared tool
      {grants.length > 0 && (
        <>
          {" "}
          that does not match <Exact>{grants.join(", ")}</Exact>
        </>
      )}
      .
    </p>
  );
  return (
    <>
      {ofEnvironment &&
        !ofEnvironment.includes("*") &&
        note("The environment's tools.grants", ofEnvironment)}
      {ofToken.length > 0 && note("This token's grants", ofToken)}
    </>
  );
}

function Description({ text }: { text: string }) {
  const [, firstSentence, rest] = /^(.*?\.)\s+(\S.*)$/s.exec(text) ?? [text, text];
  return (
    <>
      <span className="words">{firstSentence}</span>
      {rest && (
        <details>
          <summary>More</summary>
          <p className="words muted">{rest}</p>
        </details>
      )}
    </>
  );
}

function Tools({ address }: { address: Address }) {
  const listing = useQuery({
    ...ON_REQUEST,
    queryKey: ["tools", address],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/v1/conversations/{id}/tools", { params: paramsOf(address), signal })),
  });
  return (
    <>
      <div className="row end">
        <Refresh query={listing} />
      </div>
      <Loaded query={listing}>
        {({ tools, missing_tools, warnings }) => (
          <>
            {warnings.map((warning, index) => (
              <p key={index} className="note warn words">
                {warning}
              </p>
            ))}
            <Table
              label="Missing tools"
              rows={missing_tools}
              keyOf={({ name }) => name}
              columns={[
                { title: "Missing tool", cell: ({ name }) => <Exact>{name}</Exact> },
                {
                  title: "Reason",
                  prose: true,
                  cell: ({ reason }) => <span className="words">{reason}</span>,
                },
              ]}
            />
            <Table
              label="Offered tools"
              rows={tools}
              keyOf={({ name }) => name}
              columns={[
                {
                  title: "Offered tool",
                  cell: ({ name }) => <code className="whole">{name}</code>,
                },
                {
                  title: "Kind",
                  cell: ({ kind, ask }) => (
                    <>
                      <Badge>{kind}</Badge> {ask && <Badge tone="info">asks first</Badge>}
                    </>
                  ),
                },
                {
                  title: "Description",
                  prose: true,
                  cell: ({ description }) => <Description text={description} />,
                },
              ]}
              empty={<Empty title="No tool is offered." command="carrel env apply agent.toml" />}
            />
          </>
        )}
      </Loaded>
    </>
  );
}
