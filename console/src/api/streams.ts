import { createParser, type EventSourceMessage } from "eventsource-parser";

/** Calls `take` with the events of each piece that arrives, which may be none. */
export async function readEvents(
  body: ReadableStream<Uint8Array<ArrayBuffer>> | null,
  take: (events: EventSourceMessage[]) => void,
) {
  const arrived: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => arrived.push(event) });
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    parser.feed(read.value);
    take(arrived.splice(0));
  }
}

/** Reads no more than `limit` bytes. An empty answer has no stream. */
export async function readStart(
  body: ReadableStream<Uint8Array<ArrayBuffer>> | null | undefined,
  limit: number,
) {
  const reader = body?.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let size = 0;
  while (reader && size <= limit) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  await reader?.cancel();
  return { head: new Blob(chunks).slice(0, limit), whole: size <= limit };
}
