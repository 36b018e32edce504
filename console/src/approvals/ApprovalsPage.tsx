import { useQuery } from "@tanstack/react-query";

import { approvalsQuery } from "../api/queries";
import type { Approval } from "../api/types";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { ApprovalCard } from "./ApprovalCard";
import { ClearSettled } from "./ClearSettled";
import { usePlaces } from "./usePlaces";

export function ApprovalsPage() {
  const approvals = useQuery(approvalsQuery);
  return (
    <>
      <PageHeader title="Approvals" />
      <Loaded query={approvals}>{(waiting) => <Inbox waiting={waiting} />}</Loaded>
    </>
  );
}

function Inbox({ waiting }: { waiting: Approval[] }) {
  const { places, clearSettled } = usePlaces(waiting);
  if (places.length === 0)
    return (
      <Empty title="No request is waiting." command="carrel mcp -c my-project --interactive">
        <p>An agent's requests for access wait here when it runs interactively:</p>
      </Empty>
    );
  return (
    <div className="stack inbox">
      <ClearSettled places={places} onClick={clearSettled} />
      {places.map((place) => (
        <ApprovalCard key={place.approval.id} {...place} />
      ))}
    </div>
  );
}
