import { createParser } from "eventsource-parser";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import type { TrailEvent } from "../api/types";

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
    const arrived: TrailEvent[] = [];
    const parser = createParser({
      onEvent: ({ id, data }) => id && arrived.push(JSON.parse(data) as TrailEvent),
    });
    const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = startWatchdog();
      parser.feed(read.value);
      if (arrived.length > 0) onEvents(arrived.splice(0));
    }
  } finally {
    clearTimeout(watchdog);
  }
}
