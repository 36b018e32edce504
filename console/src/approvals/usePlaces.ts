import { useState } from "react";

import type { Approval } from "../api/types";

/**
 * Every request seen, in order of arrival. A settled one keeps its place until a person clears it,
 * so that another never slides under the pointer.
 */
export function usePlaces(waiting: Approval[]) {
  const [seen, setSeen] = useState<Approval[]>([]);
  const arrived = waiting.filter(({ id }) => !seen.some((approval) => approval.id === id));
  if (arrived.length > 0)
    setSeen([...seen, ...arrived.toSorted((a, b) => a.created.localeCompare(b.created))]);

  const waits = (approval: Approval) => waiting.some(({ id }) => id === approval.id);
  return {
    places: seen.map((approval) => ({ approval, waits: waits(approval) })),
    clearSettled: () => setSeen(seen.filter(waits)),
  };
}
