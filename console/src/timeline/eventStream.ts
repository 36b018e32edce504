import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { readEvents } from "../api/streams";
import type { TrailEvent } from "../api/types";
import { parseExactly } from "../lib/exactJson";

// The daemon sends a comment every 15 seconds.
const LONGEST_SILENCE_MS = 35_000;

interface Listener {
  onOpen: () => void;
  onEvents: (events: TrailEvent[]) => void;
}

/** Follows the events after `seq`, until the stream ends, breaks or falls silent. */
export async function followEvents(
  address: Address,
  seq: number,
  signal: AbortSignal,
  { onOpen, onEvents }: Listener,
) {
  const silence = new AbortController();
  const startWatchdog = () => setTimeout(() => silence.abort(), LONGEST_SILENCE_MS);
  let watchdog = startWatchdog();
  try {
    const body = await dataOf(
      api.GET("/v1/conversations/{id}/events", {
        params: paramsOf(address),
        headers: { Accept: "text/event-stream", ...(seq > 0 && { "Last-Event-ID": String(seq) }) },
        parseAs: "stream",
        signal: AbortSignal.any([signal, silence.signal]),
      }),
    );
    onOpen();
    await readEvents(body, (messages) => {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      const events = messages.flatMap(({ id, data }) => (id ? parseExactly<TrailEvent>(data) : []));
      if (events.length > 0) onEvents(events);
    });
  } finally {
    clearTimeout(watchdog);
  }
}
