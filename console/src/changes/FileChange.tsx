import { useQuery } from "@tanstack/react-query";
import { lazy, type ReactNode, Suspense, useState } from "react";

import type { Address } from "../api/address";
import type { Change } from "../api/types";
import { Badge, Status } from "../ui/Badge";
import { CrashBoundary } from "../ui/CrashBoundary";
import { Exact } from "../ui/Exact";
import { Loaded, Loading } from "../ui/Loaded";
import { patchQuery, pathOf } from "./queries";

const PatchView = lazy(() => import("./PatchView"));

export function Marks({ of: { change, sensitive, ignored } }: { of: Change }) {
  return (
    <>
      <Status of={change} /> {sensitive && <Badge tone="warn">sensitive</Badge>}{" "}
      {ignored && <Badge>ignored</Badge>}
    </>
  );
}

export function Patch({ address, change }: { address: Address; change: Change }) {
  const isFolder = change.path.endsWith("/");
  const patch = useQuery({ ...patchQuery(address, pathOf(change)), enabled: !isFolder });
  if (isFolder) return <p className="muted">A folder.</p>;
  return (
    <CrashBoundary>
      <Suspense fallback={<Loading />}>
        <Loaded query={patch}>{(data) => <PatchView {...data} />}</Loaded>
      </Suspense>
    </CrashBoundary>
  );
}

interface Props {
  name: string;
  marks: ReactNode;
  startsOpen: boolean;
  actions?: ReactNode;
  /** Shown, and so fetched, only while it is open. */
  children: ReactNode;
}

export function FileChange({ name, marks, startsOpen, actions, children }: Props) {
  const [open, setOpen] = useState(startsOpen);
  return (
    <article className="file-change" aria-label={name}>
      <header className="row between">
        <div className="row">
          <button className="link" aria-expanded={open} onClick={() => setOpen(!open)}>
            <Exact>{name}</Exact>
          </button>
          {marks}
        </div>
        <div className="row actions">{actions}</div>
      </header>
      {open && <div className="patch">{children}</div>}
    </article>
  );
}
