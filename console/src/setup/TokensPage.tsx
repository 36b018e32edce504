import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { api, promptly } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import type { NewToken, Token } from "../api/types";
import { useSession } from "../shell/session";
import { Badge, Status } from "../ui/Badge";
import { CopyButton } from "../ui/CopyButton";
import { Empty } from "../ui/Empty";
import { Exact } from "../ui/Exact";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { NewTokenButton } from "./NewTokenButton";

function scopeOf({ admin, environments, conversation, grants }: Token) {
  if (admin) return "admin";
  const limits = [
    environments.length > 0 && `environments ${environments.join(", ")}`,
    conversation !== null && `conversation ${conversation}`,
    grants.length > 0 && `grants ${grants.join(", ")}`,
  ];
  return limits.filter(Boolean).join("; ") || "the tenant's default";
}

function Revoke({ id, own }: { id: string; own: boolean }) {
  return (
    <DialogButton
      label="Revoke"
      subject={id}
      title={`Revoke the token ${id}?`}
      submit="Revoke"
      danger
      action={() => api.DELETE("/v1/tokens/{token}", { params: { path: { token: id } } })}
    >
      <p>
        Its open commands, turns and terminals end. {own && "It is yours, so you are signed out."}
      </p>
    </DialogButton>
  );
}

export function TokensPage() {
  const session = useSession();
  const [made, setMade] = useState<NewToken>();
  const tokens = useQuery({
    queryKey: ["tokens"],
    queryFn: ({ signal }) =>
      allPages(
        (query) => api.GET("/v1/tokens", { params: { query }, signal: promptly(signal) }),
        (page) => page.tokens,
      ),
    refetchInterval: SLOW_POLL_MS,
  });
  return (
    <>
      <PageHeader title="Tokens">
        <NewTokenButton onMade={setMade} />
      </PageHeader>
      {made && (
        <div className="note good row between" role="status">
          <p>Copy the new token now. It is shown only this once.</p>
          <code className="command">{made.token}</code>
          <div className="row">
            <CopyButton key={made.id} text={made.token} />
            <button onClick={() => setMade(undefined)}>Hide it</button>
          </div>
        </div>
      )}
      <Loaded query={tokens}>
        {(rows) => (
          <Table
            label="Tokens"
            rows={rows}
            keyOf={({ id }) => id}
            columns={[
              {
                title: "Id",
                cell: ({ id }) => (
                  <>
                    <code>{id}</code> {id === session.id && <Badge tone="info">this tab</Badge>}
                  </>
                ),
              },
              { title: "Label", prose: true, cell: ({ label }) => label && <Exact>{label}</Exact> },
              { title: "State", cell: ({ state }) => <Status of={state} /> },
              { title: "Tenant", cell: ({ tenant }) => tenant },
              { title: "Scope", prose: true, cell: scopeOf },
              { title: "Created", cell: ({ created }) => <RelativeTime of={created} /> },
              {
                title: "Expires",
                cell: ({ expires }) => <RelativeTime of={expires} otherwise="never" />,
              },
            ]}
            actions={({ id, state }) =>
              state === "active" && <Revoke id={id} own={id === session.id} />
            }
            empty={<Empty title="No tokens yet." command="carrel token create --tenant acme" />}
          />
        )}
      </Loaded>
    </>
  );
}
