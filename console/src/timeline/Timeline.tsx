import { useMutation } from "@tanstack/react-query";
import { Fragment, useLayoutEffect, useMemo, useRef, useState } from "react";

import type { Address } from "../api/address";
import type { TrailEvent } from "../api/types";
import { formatDay } from "../lib/format";
import { useScrollFromEnd } from "../lib/useScrollFromEnd";
import { ErrorNote } from "../ui/ErrorNote";
import { foldIntoEntries, isRoutine, undoableTurn } from "./entries";
import { EntryRow } from "./EntryRow";

const ENTRIES_PER_STEP = 500;

interface Props {
  address: Address;
  events: TrailEvent[];
  /** The sandbox of the newest events has ended. */
  hasStopped: boolean;
  /** Each new value brings the end into view. */
  promptsSent: number;
  withRoutine: boolean;
  /** Absent when the first event is here. */
  loadEarlier?: () => Promise<void>;
}

export function Timeline({
  address,
  events,
  hasStopped,
  promptsSent,
  withRoutine,
  loadEarlier,
}: Props) {
  const [room, setRoom] = useState(ENTRIES_PER_STEP);
  const entries = useMemo(
    () => foldIntoEntries(events, hasStopped).filter((entry) => withRoutine || !isRoutine(entry)),
    [events, hasStopped, withRoutine],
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
  useLayoutEffect(() => {
    scroller.current!.scrollTo({ top: scroller.current!.scrollHeight });
  }, [scroller, promptsSent]);
  // Earlier entries come above the reader's place, whose distance from the end they leave alone.
  const placeFromEnd = useRef<number>(null);
  const firstSeq = shown[0]?.first.seq;
  useLayoutEffect(() => {
    if (placeFromEnd.current !== null)
      scroller.current!.scrollTo({ top: scroller.current!.scrollHeight - placeFromEnd.current });
  }, [scroller, firstSeq]);
  useLayoutEffect(() => {
    if (!earlier.isPending) placeFromEnd.current = null;
  }, [earlier.isPending, room]);
  function showEarlier() {
    placeFromEnd.current = scroller.current!.scrollHeight - scroller.current!.scrollTop;
    earlier.mutate();
  }
  const undoable = undoableTurn(events);
  const lastOutcome = events.findLast(({ type, turn }) => type === "outcome" && turn === undoable);
  const startsMidMessage = loadEarlier && shown[0]?.first === events[0] && !!shown[0]?.text;
  return (
    <section className="timeline" aria-label="Timeline" tabIndex={0} ref={scroller}>
      <div>
        {(loadEarlier || entries.length > room) && (
          <div className="row earlier">
            <button disabled={earlier.isPending} onClick={showEarlier}>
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
              <EntryRow {...entry} address={address} undoable={entry.first === lastOutcome} />
            </Fragment>
          ))}
        </ol>
      </div>
    </section>
  );
}
