// Judges what a fault run has recorded. It knows nothing of how Carrel works.

/** `sandboxes` has, for each that a conversation has had, the times at which it was seen to run. */
function overlaps({ sandboxes }) {
  const spans = sandboxes
    .filter((times) => times.length > 0)
    .sort((one, other) => one[0] - other[0]);
  return spans
    .slice(1)
    .filter((times, i) => times[0] < spans[i].at(-1))
    .map(() => "two owners ran at once");
}

/** `ran` has each command's number, once for each time that it began on any node. */
function repeats({ calls, ran }) {
  return calls.flatMap(({ number, error }) => {
    const count = ran.filter((each) => each === number).length;
    if (count > 1) return [`command ${number} ran twice`];
    if (count > 0 && error?.retryable)
      return [`command ${number} ran, and its error said to retry`];
    if (error && !error.retryable && error.code !== "sandbox_lost")
      return [`command ${number}: ${error.message}`];
    return [];
  });
}

/** Each call that succeeded has the `sandbox` that ran it, the numbers in its `file`, and `notices`. */
function untoldLosses({ calls }) {
  const told = new Set();
  return calls
    .filter(({ error }) => !error)
    .flatMap((call, i, all) => {
      const news = call.notices
        .filter(({ id }) => !told.has(id) && told.add(id))
        .map(({ reason }) => reason);
      if (i === 0) return [];
      const lostFiles = all[i - 1].file.some((number) => !call.file.includes(number));
      if (lostFiles && !news.includes("sandbox_reset"))
        return [`files were lost untold before ${call.number}`];
      return call.sandbox !== all[i - 1].sandbox && news.length === 0
        ? [`processes were lost untold before ${call.number}`]
        : [];
    });
}

/** `generations` has what the database said after each call that succeeded, and at the end. */
export function staleWrites({ generations }) {
  return generations.some((each, i) => each < generations[i - 1])
    ? ["an earlier owner overwrote its row"]
    : [];
}

export const violationsIn = (histories) =>
  histories.flatMap((history) =>
    [overlaps, repeats, untoldLosses, staleWrites].flatMap((check) => check(history)),
  );
