import { useState, useSyncExternalStore } from "react";

import type { Address } from "../api/address";
import type { Conversation } from "../api/types";
import { WaitingRequests } from "../approvals/WaitingRequests";
import { useConnectionLost } from "../shell/session";
import { TurnPanel } from "../turns/TurnPanel";
import { Badge } from "../ui/Badge";
import { Empty } from "../ui/Empty";
import { ErrorNote } from "../ui/ErrorNote";
import { Checkbox } from "../ui/Field";
import { Loading } from "../ui/Loaded";
import { Timeline } from "./Timeline";
import { Trail, type TrailState } from "./Trail";

function LinkBadge({ link }: Pick<TrailState, "link">) {
  const lost = useConnectionLost();
  if (lost || link === "broken") return <Badge tone="warn">not live: reconnecting</Badge>;
  return link === "live" ? <Badge tone="good">live</Badge> : <Badge>connecting</Badge>;
}

export function TimelineTab(props: { address: Address; conversation: Conversation }) {
  const [trail] = useState(() => new Trail(props.address));
  const { events, earlierCursor, link, error } = useSyncExternalStore(
    trail.subscribe,
    trail.snapshot,
  );
  const [withRoutine, setWithRoutine] = useState(false);
  if (!events) return error ? <ErrorNote error={error} /> : <Loading />;
  return (
    <>
      <div className="row between">
        <span role="status">
          <LinkBadge link={link} />
        </span>
        <Checkbox
          label="Show routine events"
          checked={withRoutine}
          onChange={({ target }) => setWithRoutine(target.checked)}
        />
      </div>
      {/* Beneath the timeline, which gives way, a new card would take the place of the last. */}
      <WaitingRequests
        conversation={props.conversation}
        events={events.filter(({ type }) => type === "approval")}
      />
      {events.length === 0 ? (
        <Empty title="Nothing has happened here yet." command="carrel exec -c ID -- echo hello" />
      ) : (
        <Timeline
          events={events}
          withRoutine={withRoutine}
          loadEarlier={earlierCursor ? () => trail.loadEarlier() : undefined}
        />
      )}
      <TurnPanel address={props.address} events={events} hasEarlier={earlierCursor !== null} />
    </>
  );
}
