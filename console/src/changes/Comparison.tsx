import { useQuery } from "@tanstack/react-query";

import type { Address } from "../api/address";
import type { Change } from "../api/types";
import { hrefOf } from "../lib/route";
import { Badge } from "../ui/Badge";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { FileChange, Marks, Patch } from "./FileChange";
import { FileList } from "./FileList";
import { changesQuery, describeCounts, pathOf } from "./queries";

/** Two conversations' changes, each against the host's files, side by side. */
export function Comparison({ one, other }: { one: Address; other: Address }) {
  const ofOne = useQuery(changesQuery(one));
  const ofOther = useQuery(changesQuery(other));
  return (
    <Loaded query={ofOne}>
      {(left) => (
        <Loaded query={ofOther}>
          {(right) => {
            const sides = [
              { address: one, ...left },
              { address: other, ...right },
            ];
            const files = new Map<string, (Change | undefined)[]>();
            for (const [side, { changes }] of sides.entries())
              for (const change of changes.filter(({ ignored }) => !ignored))
                files.set(
                  pathOf(change),
                  (files.get(pathOf(change)) ?? [undefined, undefined]).with(side, change),
                );
            return (
              <>
                <div className="sides">
                  {sides.map(({ address, summary }, side) => (
                    <p key={side}>
                      <a href={hrefOf("conversation", { ...address, tab: "changes" })}>
                        <Exact>{address.id}</Exact>
                      </a>{" "}
                      <span className="muted">{describeCounts(summary)}</span>
                    </p>
                  ))}
                </div>
                <FileList files={[...files].sort(([a], [b]) => a.localeCompare(b))}>
                  {([path, pair], startsOpen) => (
                    <FileChange
                      key={path}
                      name={(pair[0] ?? pair[1])!.path}
                      marks={
                        <Badge>
                          {!pair[1] ? "only here" : !pair[0] ? "only in the other" : "in both"}
                        </Badge>
                      }
                      startsOpen={startsOpen}
                    >
                      <div className="sides">
                        {pair.map((change, side) => (
                          <div key={side}>
                            <p className="muted">
                              <Exact>{sides[side]!.address.id}</Exact>{" "}
                              {change ? <Marks of={change} /> : "has not changed it."}
                            </p>
                            {change && <Patch address={sides[side]!.address} change={change} />}
                          </div>
                        ))}
                      </div>
                    </FileChange>
                  )}
                </FileList>
              </>
            );
          }}
        </Loaded>
      )}
    </Loaded>
  );
}
