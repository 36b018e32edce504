// A Date header has whole seconds, so a smaller difference says nothing about the clocks.
const TOLERANCE_MS = 3000;

let offsetMs = 0;

export function noteServerDate(header: string | null) {
  const difference = Date.parse(header ?? "") - Date.now();
  if (!Number.isNaN(difference)) offsetMs = Math.abs(difference) > TOLERANCE_MS ? difference : 0;
}

/** The time by the daemon's clock, which is the one that deadlines are set by. */
export const serverNow = () => Date.now() + offsetMs;
