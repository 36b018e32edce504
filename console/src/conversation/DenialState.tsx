import type { Denial } from "../api/types";
import { Badge } from "../ui/Badge";

export const UNOBSERVED =
  "This sandbox's provider cannot see what its network denies, so denials may be missing here.";

export function DenialState({ of }: { of: Denial }) {
  if (of.resolved) return <Badge tone="good">resolved</Badge>;
  return of.quiet ? <Badge>quiet</Badge> : <Badge tone="warn">unresolved</Badge>;
}
