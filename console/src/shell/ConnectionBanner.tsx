import { formatClock } from "../lib/format";

export function ConnectionBanner({ lastContact }: { lastContact: number }) {
  return (
    <div className="connection-banner" role="alert">
      <strong>Connection lost.</strong>{" "}
      {lastContact > 0 && `What you see is from ${formatClock(lastContact)}. `}
      Trying again… If the daemon has moved, run <code>carrel console</code>.
    </div>
  );
}
