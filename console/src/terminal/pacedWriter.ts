import type { Terminal } from "@xterm/xterm";

const MOST_WAITING = 2 ** 22;

/**
 * A browser cannot slow a WebSocket down, so in a flood the oldest output that waits is dropped.
 * `onSkip` is called the first time.
 */
export function pacedWriter(terminal: Terminal, onSkip: () => void) {
  const waiting: Uint8Array[] = [];
  let waitingBytes = 0;
  let drawing = false;
  let skipped = false;

  function drawWaiting() {
    const chunks = waiting.splice(0);
    waitingBytes = 0;
    drawing = chunks.length > 0;
    for (const chunk of chunks)
      terminal.write(chunk, chunk === chunks.at(-1) ? drawWaiting : undefined);
  }

  return (bytes: Uint8Array) => {
    waiting.push(bytes);
    waitingBytes += bytes.length;
    while (waitingBytes > MOST_WAITING) {
      waitingBytes -= waiting.shift()!.length;
      if (!skipped) onSkip();
      skipped = true;
    }
    if (!drawing) drawWaiting();
  };
}
