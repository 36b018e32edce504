import { useQuery } from "@tanstack/react-query";
import { type ComponentProps, useState } from "react";

import type { Address } from "../api/address";
import type { Change, ChangeCounts } from "../api/types";
import type { TabProps } from "../conversation/TabProps";
import { counted } from "../lib/format";
import { useRoute } from "../lib/route";
import { useSession } from "../shell/session";
import { Empty } from "../ui/Empty";
import { Checkbox } from "../ui/Field";
import { Loaded } from "../ui/Loaded";
import { Refresh } from "../ui/Refresh";
import { ApplyButton, BranchButton, DiscardButton, type OnApplied } from "./actions";
import { AppliedNote } from "./AppliedNote";
import { CompareForm } from "./CompareForm";
import { Comparison } from "./Comparison";
import { FileChange, Marks, Patch } from "./FileChange";
import { FileList } from "./FileList";
import { changesQuery, describeCounts, pathOf, refreshChanges } from "./queries";

export function ChangesTab(props: TabProps) {
  const { address } = props;
  const { compare } = useRoute().params;
  const query = useQuery(changesQuery(address));
  const [applied, setApplied] = useState<ComponentProps<typeof AppliedNote>>();
  if (query.error?.message.includes("has no review mount"))
    return (
      <Empty title="It has no review mount, so it has nothing to review." command='mode = "review"'>
        <p>In an environment's mount, this gives the sandbox a private copy of a folder:</p>
      </Empty>
    );
  return (
    <>
      <div className="row between">
        <CompareForm {...props} />
        <div className="row">
          <Refresh query={query} onClick={() => void refreshChanges()} />
        </div>
      </div>
      {applied && <AppliedNote {...applied} />}
      {compare ? (
        <Comparison one={address} other={{ ...address, id: compare }} />
      ) : (
        <Loaded query={query}>
          {(data) => (
            <Review
              address={address}
              {...data}
              onApplied={(answer, branch) => setApplied({ ...answer, branch })}
            />
          )}
        </Loaded>
      )}
    </>
  );
}

interface ReviewProps {
  address: Address;
  changes: Change[];
  summary: ChangeCounts;
  onApplied: OnApplied;
}

/** The files that a reader must not miss come first, since a long list is cut. */
const rankOf = ({ ignored, sensitive, change }: Change) =>
  ignored ? 3 : sensitive ? 0 : change === "deleted" ? 1 : 2;

function Review({ address, changes, summary, onApplied }: ReviewProps) {
  const { admin } = useSession();
  const [withIgnored, setWithIgnored] = useState(false);
  if (changes.length === 0 && !summary.commits)
    return <Empty title="There is nothing to review." />;
  const files = changes
    .filter(({ ignored }) => withIgnored || !ignored)
    .sort((a, b) => rankOf(a) - rankOf(b));
  const hasSeveralMounts = changes.some(({ mount }) => mount !== changes[0]!.mount);
  return (
    <>
      <div className="row between">
        <strong>{describeCounts(summary)}</strong>
        <div className="row">
          {!admin && <span className="muted">Only an admin can apply.</span>}
          <DiscardButton address={address} />
          <BranchButton address={address} onApplied={onApplied} />
          <ApplyButton address={address} onApplied={onApplied} />
        </div>
      </div>
      {summary.commits && (
        <p className="note info">The sandbox has new commits, which only a branch brings.</p>
      )}
      {summary.sensitive > 0 && (
        <p className="note warn">
          Your machine could run {counted(summary.sensitive, "sensitive file")} here without being
          asked. Read those first.
        </p>
      )}
      {summary.ignored > 0 && (
        <Checkbox
          label={`Show ${counted(summary.ignored, "file")} that git ignores`}
          checked={withIgnored}
          onChange={({ target }) => setWithIgnored(target.checked)}
        />
      )}
      <FileList files={files}>
        {(change, startsOpen) => (
          <FileChange
            key={`${change.change} ${pathOf(change)}`}
            name={hasSeveralMounts ? pathOf(change) : change.path}
            marks={<Marks of={change} />}
            startsOpen={startsOpen}
            actions={
              <>
                <DiscardButton address={address} change={change} />
                <ApplyButton address={address} change={change} onApplied={onApplied} />
              </>
            }
          >
            <Patch address={address} change={change} />
          </FileChange>
        )}
      </FileList>
    </>
  );
}
