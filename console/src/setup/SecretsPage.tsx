import { useQuery } from "@tanstack/react-query";

import { api, promptly } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { exactTextIn, textIn } from "../lib/forms";
import { Badge } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { UsedBy } from "./UsedBy";

const store = (name: string, form: FormData) =>
  api.PUT("/v1/secrets/{name}", {
    params: { path: { name } },
    body: { value: exactTextIn(form, "value") },
  });

// A password's field would join the lines of a key.
const VALUE = (
  <div className="field">
    <label className="field">
      Value
      <textarea
        className="secret"
        name="value"
        rows={3}
        required
        autoComplete="off"
        autoCapitalize="off"
        spellCheck={false}
      />
    </label>
    <small>It may have several lines, and cannot be read back.</small>
  </div>
);

function Actions({ name }: { name: string }) {
  return (
    <>
      <DialogButton
        label="Replace"
        subject={name}
        title={`Replace the secret ${name}`}
        submit="Store"
        action={(form) => store(name, form)}
      >
        {VALUE}
      </DialogButton>
      <DialogButton
        label="Delete"
        subject={name}
        title={`Delete the secret ${name}?`}
        submit="Delete"
        danger
        action={() => api.DELETE("/v1/secrets/{name}", { params: { path: { name } } })}
      >
        <p>There is no undo, and an environment that uses it cannot work without it.</p>
        <UsedBy uses={({ source }) => !!source?.includes(`\${secret:${name}}`)} />
      </DialogButton>
    </>
  );
}

export function SecretsPage() {
  const secrets = useQuery({
    queryKey: ["secrets"],
    queryFn: ({ signal }) =>
      allPages(
        (query) => api.GET("/v1/secrets", { params: { query }, signal: promptly(signal) }),
        (page) => page.secrets,
      ),
    refetchInterval: SLOW_POLL_MS,
  });
  return (
    <>
      <PageHeader title="Secrets">
        <DialogButton
          primary
          label="New secret"
          title="New secret"
          submit="Store"
          action={(form) => store(textIn(form, "name"), form)}
        >
          <Field label="Name" name="name" required help="One that has this name is replaced." />
          {VALUE}
        </DialogButton>
      </PageHeader>
      <Loaded query={secrets}>
        {(rows) => (
          <Table
            label="Secrets"
            rows={rows}
            keyOf={({ name }) => name}
            columns={[
              { title: "Name", cell: ({ name }) => name },
              { title: "Use it as", cell: ({ name }) => <code>{`\${secret:${name}}`}</code> },
              {
                title: "State",
                cell: ({ readable }) =>
                  readable ? (
                    <Badge tone="good">stored</Badge>
                  ) : (
                    <Badge tone="bad">key lost: replace it</Badge>
                  ),
              },
              { title: "Updated", cell: ({ updated }) => <RelativeTime of={updated} /> },
            ]}
            actions={({ name }) => <Actions name={name} />}
            empty={<Empty title="No secrets yet." command="carrel secret set NAME" />}
          />
        )}
      </Loaded>
    </>
  );
}
