import { memo } from "react";

import { formatClock } from "../lib/format";
import { describe, type Setting } from "./describe";
import type { Entry } from "./entries";

export const EntryRow = memo(function Row({ address, undoable, ...entry }: Entry & Setting) {
  const { label, tone, body } = describe(entry, { address, undoable });
  const { time, type } = entry.first;
  return (
    <li className={tone ? `entry marked ${tone}` : "entry"} data-type={type}>
      <time dateTime={time} title={time}>
        {formatClock(time)}
      </time>
      <span className="entry-label">{label}</span>
      <div className="entry-body">{body}</div>
    </li>
  );
});
