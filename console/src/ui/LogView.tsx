import type { Log } from "../api/types";
import { formatBytes } from "../lib/format";
import { useScrollFromEnd } from "../lib/useScrollFromEnd";

// eslint-disable-next-line no-control-regex
const COLOURS_AND_MOVES = /\x1b\[[0-9;?]*[A-Za-z]/g;

export function LogView({ label, log }: { label: string; log: Log }) {
  const scroller = useScrollFromEnd();
  return (
    <section className="log" aria-label={label} tabIndex={0} ref={scroller}>
      <div>
        {log.skipped_bytes > 0 && (
          <p className="muted">The first {formatBytes(log.skipped_bytes)} are left out.</p>
        )}
        {log.text ? (
          <pre>{log.text.replace(COLOURS_AND_MOVES, "")}</pre>
        ) : (
          <p className="muted">The log is empty.</p>
        )}
      </div>
    </section>
  );
}
