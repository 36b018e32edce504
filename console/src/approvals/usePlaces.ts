import { useState } from "react";

import type { Approval } from "../api/types";

/**
 * Every request seen, in order of arrival. A settled one keeps its place, so that another never
 * slides under the pointer, until a person clears it or a request comes while none waits.
 */
export function usePlaces(waiting: Approval[]) {
  const [seen, setSeen] = useState<Approval[]>([]);
  const arrived = waiting.filter(({ id }) => !seen.some((approval) => approval.id === id));
  const waits = (approval: Approval) => waiting.some(({ id }) => id === approval.id);
  if (arrived.length > 0) {
    const kept = seen.some(waits) ? seen : [];
    setSeen([...kept, ...arrived.toSorted((a, b) => a.created.localeCompare(b.created))]);
  }
  return {
    places: seen.map((approval) => ({ approval, waits: waits(approval) })),
    clearSettled: seen.every(waits) ? undefined : () => setSeen(seen.filter(waits)),
  };
}
