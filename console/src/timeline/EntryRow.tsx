import { memo } from "react";

import { formatClock } from "../lib/format";
import { describe } from "./describe";
import type { Entry } from "./entries";

export const EntryRow = memo(function Row(entry: Entry) {
  const { label, tone, body } = describe(entry);
  const { time, type, by } = entry.first;
  return (
    <li className={tone ? `entry marked ${tone}` : "entry"} data-type={type}>
      <time dateTime={time} title={typeof by === "string" ? `${time}, by ${by}` : time}>
        {formatClock(time)}
      </time>
      <span className="entry-label">{label}</span>
      <div className="entry-body">{body}</div>
    </li>
  );
});
