import { POLL_MS } from "../api/queryClient";

const WIDTH = 240;
const HEIGHT = 48;
const LONGEST_STEP_MS = 4 * POLL_MS;

export interface Point {
  time: number;
  value: number | null;
}

interface Props {
  title: string;
  points: Point[];
  spanMs: number;
  leastTop: number;
  /** Null if there is none, and undefined if it is not known. */
  limit?: number | null;
  format: (value: number) => string;
  /** Stands for the present value when there is none. */
  absence: string;
  live: boolean;
}

export function Plot({ title, points, spanMs, leastTop, limit, format, absence, live }: Props) {
  const last = points.at(-1);
  const peak = Math.max(0, ...points.map(({ value }) => value ?? 0));
  const top = Math.max(leastTop, peak * 1.2);
  const path = points.map(({ time, value }, index) => {
    if (value === null) return "";
    const before = points[index - 1];
    // No line is drawn across a time that was not measured.
    const joined = before && before.value !== null && time - before.time < LONGEST_STEP_MS;
    const x = WIDTH * (1 - (last!.time - time) / spanMs);
    const y = HEIGHT * (1 - value / top);
    return joined ? `L${x} ${y}` : `M${x} ${y}h0`;
  });
  const present = live && last && last.value !== null ? format(last.value) : absence;
  return (
    <figure className="plot" aria-label={title}>
      <figcaption className="row between">
        <span className="muted">{title}</span>
        <strong>{present}</strong>
      </figcaption>
      <svg viewBox={`-2 -2 ${WIDTH + 4} ${HEIGHT + 4}`} preserveAspectRatio="none" aria-hidden>
        <path d={path.join("")} />
      </svg>
      <div className="row between">
        <small>Peak {points.some(({ value }) => value !== null) ? format(peak) : "–"}</small>
        {limit !== undefined && (
          <small>{limit === null ? "No limit" : `Limit ${format(limit)}`}</small>
        )}
      </div>
    </figure>
  );
}
