import { formatDuration } from "../lib/format";
import { useNow } from "../lib/useNow";

function describe(agoMs: number) {
  if (Math.abs(agoMs) < 60_000) return agoMs > -15_000 ? "just now" : "within a minute";
  return agoMs > 0 ? `${formatDuration(agoMs, 1)} ago` : `in ${formatDuration(-agoMs, 1)}`;
}

export function RelativeTime({ of, otherwise = "–" }: { of: string | null; otherwise?: string }) {
  const now = useNow(10_000);
  if (!of) return otherwise;
  return (
    <time dateTime={of} title={of}>
      {describe(now - Date.parse(of))}
    </time>
  );
}
