import type { Overview } from "../api/types";
import { counted, formatClock } from "../lib/format";
import { useNow } from "../lib/useNow";
import { Empty } from "../ui/Empty";

const HOUR_MS = 3_600_000;
// The last 24 hours begin within one hour and end within another.
const COLUMNS = 25;

type Counts = Overview["outcomes"];

const total = (counts: Counts) => counts.reduce((sum, { count }) => sum + count, 0);
const hourOf = (time: number) => Math.floor(time / HOUR_MS);
const nameOf = (status: string) => status.replaceAll("_", " ");

export function OutcomeChart({ outcomes }: Pick<Overview, "outcomes">) {
  const now = useNow(10_000);
  const lastHour = Math.max(hourOf(now), ...outcomes.map(({ hour }) => hourOf(Date.parse(hour))));
  const columns = Array.from({ length: COLUMNS }, (_, index) => {
    const at = lastHour - COLUMNS + 1 + index;
    const counts = outcomes.filter(({ hour }) => hourOf(Date.parse(hour)) === at);
    const told = counts.map(({ count, status }) => `${count} ${nameOf(status)}`).join(", ");
    return { at, counts, label: `From ${formatClock(at * HOUR_MS)}: ${told || "no turns"}` };
  });
  const tallest = Math.max(...columns.map(({ counts }) => total(counts)));
  const statuses = [...new Set(outcomes.map(({ status }) => status))].sort();
  return (
    <section className="card stack" aria-label="Outcomes">
      <h2>Outcomes by hour</h2>
      {outcomes.length === 0 ? (
        <Empty
          title="No turns in the last 24 hours."
          command="carrel run -c my-project --harness claude 'Say hello.'"
        />
      ) : (
        <>
          <small>
            The busiest hour had {counted(tallest, "turn")}. Each turn counts once, by its last
            outcome.
          </small>
          <div className="columns">
            {columns.map(({ at, counts, label }) => (
              <div key={at} role="img" aria-label={label} title={label}>
                {counts.map(({ status, count }) => (
                  <span
                    key={status}
                    data-status={status}
                    style={{ height: `${(100 * count) / tallest}%` }}
                  />
                ))}
              </div>
            ))}
          </div>
          <div className="row between">
            <small>24 hours ago</small>
            <small>12 hours ago</small>
            <small>now</small>
          </div>
          <ul className="row legend">
            {statuses.map((status) => (
              <li key={status}>
                <span data-status={status} />
                {total(outcomes.filter((each) => each.status === status))} {nameOf(status)}
              </li>
            ))}
          </ul>
        </>
      )}
    </section>
  );
}
