import { useQuery } from "@tanstack/react-query";

import { api } from "../api/client";
import { environmentsQuery } from "../api/queries";
import type { Environment } from "../api/types";
import { counted } from "../lib/format";
import { hrefOf } from "../lib/route";
import { useSession } from "../shell/session";
import { Badge } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { Table } from "../ui/Table";

function Health({ of: { problem, warnings } }: { of: Environment }) {
  if (problem)
    return (
      <>
        <Badge tone="bad">problem</Badge> {problem}
      </>
    );
  return warnings.length > 0 ? (
    <Badge tone="warn">{counted(warnings.length, "warning")}</Badge>
  ) : (
    "–"
  );
}

function Delete({ name }: { name: string }) {
  return (
    <DialogButton
      label="Delete"
      subject={name}
      title={`Delete the environment ${name}?`}
      submit="Delete"
      danger
      action={() => api.DELETE("/v1/environments/{name}", { params: { path: { name } } })}
    >
      <p>
        {name === "default"
          ? "The built-in one, which limits nothing, takes its place."
          : "This is refused while a conversation has it."}
      </p>
    </DialogButton>
  );
}

export function EnvironmentsPage() {
  const { admin } = useSession();
  const environments = useQuery(environmentsQuery);
  return (
    <>
      <PageHeader title="Environments">
        {admin && (
          <a className="button primary" href={hrefOf("environment")}>
            New environment
          </a>
        )}
      </PageHeader>
      <Loaded query={environments}>
        {(rows) => (
          <Table
            label="Environments"
            rows={rows}
            keyOf={({ name }) => name}
            columns={[
              {
                title: "Name",
                cell: ({ name }) =>
                  admin ? <a href={hrefOf("environment", { name })}>{name}</a> : name,
              },
              { title: "Revision", cell: ({ revision }) => revision || "built in" },
              { title: "Image", cell: ({ image }) => image },
              { title: "Provider", cell: ({ provider }) => provider },
              {
                title: "Mounts",
                cell: (row) => row.mounts.map((m) => `${m.target} (${m.mode})`).join(", ") || "–",
              },
              {
                title: "Allows",
                prose: true,
                cell: ({ network }) => network.allow.join(", ") || "–",
              },
              { title: "Problems", prose: true, cell: (row) => <Health of={row} /> },
            ]}
            actions={({ name, revision }) => admin && revision > 0 && <Delete name={name} />}
            empty={<Empty title="No environments." command="carrel env apply agent.toml" />}
          />
        )}
      </Loaded>
    </>
  );
}
