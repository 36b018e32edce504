import type { Overview } from "../api/types";
import { counted, formatDuration } from "../lib/format";
import { Empty } from "../ui/Empty";

export function StartLatency({ starts: { count, buckets } }: Pick<Overview, "starts">) {
  const tallest = Math.max(...buckets.map((bucket) => bucket.count));
  const bars = buckets
    .map((bucket, index) => ({
      count: bucket.count,
      label:
        bucket.up_to_ms === null
          ? `> ${formatDuration(buckets[index - 1]?.up_to_ms ?? 0)}`
          : `≤ ${formatDuration(bucket.up_to_ms)}`,
    }))
    .slice(0, buckets.findLastIndex((bucket) => bucket.count > 0) + 1);
  return (
    <section className="card stack" aria-label="Start latency">
      <h2>Start latency</h2>
      {count === 0 ? (
        <Empty title="No sandbox has started yet." command="carrel exec -- true" />
      ) : (
        <dl className="histogram">
          {bars.map((bar) => (
            <div key={bar.label}>
              <dt>{bar.label}</dt>
              <dd>
                <span className="bar" style={{ width: `${(85 * bar.count) / tallest}%` }} />
                {bar.count}
              </dd>
            </div>
          ))}
        </dl>
      )}
      <small>{counted(count, "start")} on the node that answered, since it came up.</small>
    </section>
  );
}
