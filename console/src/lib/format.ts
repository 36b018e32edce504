const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function formatBytes(bytes: number) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/** From a minute on, it has up to `parts` units, as in "1 min 55 s". */
export function formatDuration(ms: number, parts = 2) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const amounts = TIME_UNITS.map(([unit, size], index) => ({
    unit,
    amount: Math.floor((ms % (TIME_UNITS[index - 1]?.[1] ?? Infinity)) / size),
  }));
  const first = amounts.findIndex(({ amount }) => amount > 0);
  return amounts
    .slice(first, first + parts)
    .flatMap(({ amount, unit }) => (amount > 0 ? `${amount} ${unit}` : []))
    .join(" ");
}

export function formatCountdown(ms: number) {
  const seconds = Math.floor(ms / 1000);
  if (seconds >= 3600) return formatDuration(ms);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });

export const formatClock = (time: string | number) => clock.format(new Date(time));
export const formatDay = (time: string) => day.format(new Date(time));

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const shortDigest = (digest: string) => digest.replace(/^sha256:/, "").slice(0, 12);
