import { useQuery } from "@tanstack/react-query";
import { useState } from "react";

import { approvalsQuery } from "../api/queries";
import type { Approval } from "../api/types";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { ApprovalCard } from "./ApprovalCard";

export function ApprovalsPage() {
  const approvals = useQuery(approvalsQuery);
  return (
    <>
      <PageHeader title="Approvals" />
      <Loaded query={approvals}>{(waiting) => <Inbox waiting={waiting} />}</Loaded>
    </>
  );
}

/** A settled request keeps its place, so that another never slides under the pointer. */
function Inbox({ waiting }: { waiting: Approval[] }) {
  const [seen, setSeen] = useState<Approval[]>([]);
  const arrived = waiting.filter(({ id }) => !seen.some((approval) => approval.id === id));
  if (arrived.length > 0)
    setSeen([...seen, ...arrived.toSorted((a, b) => a.created.localeCompare(b.created))]);

  if (seen.length === 0)
    return (
      <Empty title="No request is waiting." command="carrel mcp -c my-project --interactive">
        <p>An agent's requests for access wait here when it runs interactively:</p>
      </Empty>
    );
  return (
    <div className="stack inbox">
      {seen.map((approval) => (
        <ApprovalCard
          key={approval.id}
          approval={approval}
          waits={waiting.some(({ id }) => id === approval.id)}
        />
      ))}
    </div>
  );
}
