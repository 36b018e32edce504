import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";

import { approvalsQuery } from "../api/queries";
import type { Conversation } from "../api/types";
import { ApprovalCard } from "./ApprovalCard";

interface Props {
  conversation: Conversation;
  /** A change of it is a reason not to wait for the next poll. */
  newestApprovalSeq?: number;
}

export function WaitingRequests({ conversation: { id, tenant }, newestApprovalSeq }: Props) {
  const { data, refetch } = useQuery(approvalsQuery);
  useEffect(() => {
    if (newestApprovalSeq) void refetch();
  }, [newestApprovalSeq, refetch]);
  return data
    ?.filter((approval) => approval.conversation === id && approval.tenant === tenant)
    .map((approval) => <ApprovalCard key={approval.id} approval={approval} waits />);
}
