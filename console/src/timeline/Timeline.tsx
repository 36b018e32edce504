import { useMutation } from "@tanstack/react-query";
import { Fragment, useMemo, useState } from "react";

import type { TrailEvent } from "../api/types";
import { formatDay } from "../lib/format";
import { ErrorNote } from "../ui/ErrorNote";
import { foldIntoEntries, isRoutine } from "./entries";
import { EntryRow } from "./EntryRow";
import { useScrollFromEnd } from "./useScrollFromEnd";

const ENTRIES_PER_STEP = 500;

interface Props {
  events: TrailEvent[];
  withRoutine: boolean;
  /** Absent when the first event is here. */
  loadEarlier?: () => Promise<void>;
}

export function Timeline({ events, withRoutine, loadEarlier }: Props) {
  const [room, setRoom] = useState(ENTRIES_PER_STEP);
  const entries = useMemo(
    () => foldIntoEntries(events).filter((entry) => withRoutine || !isRoutine(entry)),
    [events, withRoutine],
  );
  const shown = entries.slice(-room);
  const earlier = useMutation({
    mutationFn: async () => {
      if (entries.length <= room) await loadEarlier?.();
      setRoom(room + ENTRIES_PER_STEP);
    },
  });
  const days = shown.map(({ first }) => new Date(first.time).toDateString());
  const scroller = useScrollFromEnd();
  const startsMidMessage = loadEarlier && shown[0]?.first === events[0] && !!shown[0]?.text;
  return (
    <section className="timeline" aria-label="Timeline" tabIndex={0} ref={scroller}>
      <div>
        {(loadEarlier || entries.length > room) && (
          <div className="row earlier">
            <button disabled={earlier.isPending} onClick={() => earlier.mutate()}>
              Show earlier events
            </button>
            {startsMidMessage && <small>The first message may begin among them.</small>}
            <ErrorNote error={earlier.error} />
          </div>
        )}
        <ol>
          {shown.map((entry, index) => (
            <Fragment key={entry.first.seq}>
              {days[index] !== days[index - 1] && (
                <li className="day">{formatDay(entry.first.time)}</li>
              )}
              <EntryRow {...entry} />
            </Fragment>
          ))}
        </ol>
      </div>
    </section>
  );
}
