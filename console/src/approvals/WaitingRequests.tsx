import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";

import { approvalsQuery } from "../api/queries";
import type { Approval, Conversation, TrailEvent } from "../api/types";
import { ApprovalCard } from "./ApprovalCard";
import { ClearSettled } from "./ClearSettled";
import { usePlaces } from "./usePlaces";

interface Props {
  conversation: Conversation;
  /** Its `approval` events. A new one is a reason not to wait for the next poll. */
  events: TrailEvent[];
}

export function WaitingRequests({ conversation: { id, tenant }, events }: Props) {
  const newestApprovalSeq = events.at(-1)?.seq;
  const { data, refetch } = useQuery(approvalsQuery);
  useEffect(() => {
    if (newestApprovalSeq) void refetch();
  }, [newestApprovalSeq, refetch]);
  // Their times are in whole seconds, so the events tell the order within one.
  const seqOf = (approval: Approval) =>
    events.find((event) => event.id === approval.id)?.seq ?? Number.MAX_SAFE_INTEGER;
  const { places, clearSettled } = usePlaces(
    (data ?? [])
      .filter((approval) => approval.conversation === id && approval.tenant === tenant)
      .sort((a, b) => seqOf(a) - seqOf(b)),
  );
  if (places.length === 0) return null;
  return (
    <>
      <section className="stack requests" aria-label="Requests" tabIndex={0}>
        {places.map((place) => (
          <ApprovalCard key={place.approval.id} {...place} />
        ))}
      </section>
      <ClearSettled places={places} onClick={clearSettled} />
    </>
  );
}
