import { useQuery } from "@tanstack/react-query";

import { approvalsQuery } from "../api/queries";
import { Badge, Status } from "../ui/Badge";

/** The state of a request that no event has settled. None ever does if the daemon died first. */
export function UnsettledRequest({ id }: { id: string }) {
  const { data, isSuccess, isFetchedAfterMount } = useQuery(approvalsQuery);
  // A list from before the event came does not have the request yet.
  const gone = isSuccess && isFetchedAfterMount && !data.some((approval) => approval.id === id);
  return gone ? <Badge>no longer waits</Badge> : <Status of="pending" />;
}
