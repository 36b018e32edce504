import { useState, useSyncExternalStore } from "react";

import { WaitingRequests } from "../approvals/WaitingRequests";
import type { TabProps } from "../conversation/TabProps";
import { isSnapshot } from "../conversations/state";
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

export function TimelineTab(props: TabProps) {
  const [trail] = useState(() => new Trail(props.address));
  const { events, earlierCursor, link, error } = useSyncExternalStore(
    trail.subscribe,
    trail.snapshot,
  );
  const [withRoutine, setWithRoutine] = useState(false);
  const [promptsSent, setPromptsSent] = useState(0);
  if (!events) return error ? <ErrorNote error={error} /> : <Loading />;
  // The state is polled, so it may be from before the newest sandbox started.
  const { state, generation, tenant, id } = props.conversation;
  const newest = Number(events.findLast(({ type }) => type === "started")?.generation ?? 0);
  const hasStopped = state !== "running" && generation >= newest;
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
        <Empty
          title="Nothing has happened here yet."
          command={isSnapshot(props.conversation) ? undefined : "carrel exec -c ID -- echo hello"}
        />
      ) : (
        <Timeline
          address={props.address}
          hasStopped={hasStopped}
          promptsSent={promptsSent}
          events={events}
          withRoutine={withRoutine}
          loadEarlier={earlierCursor ? () => trail.loadEarlier() : undefined}
        />
      )}
      {!isSnapshot(props.conversation) && (
        <TurnPanel
          address={props.address}
          events={events}
          hasEarlier={earlierCursor !== null}
          draftKey={`prompt ${tenant} ${id}`}
          onSent={() => setPromptsSent((count) => count + 1)}
        />
      )}
    </>
  );
}
