import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";

import type { Address } from "../api/address";
import { conversationQuery } from "../api/queries";
import { Empty } from "../ui/Empty";
import { Loading } from "../ui/Loaded";

interface Props {
  address: Address;
  /** What the children do, as in "list its files". */
  purpose: string;
  children: ReactNode;
}

/** Holds back children whose calls would wake the sandbox, until it runs or a person agrees. */
export function WakeGate({ address, purpose, children }: Props) {
  const { data, isFetchedAfterMount } = useQuery(conversationQuery(address));
  // Each wake raises the generation, so a consent does not outlast the next sleep.
  const [agreedAt, setAgreedAt] = useState<number>();
  // The last poll is not enough, as the sandbox may have gone to sleep since.
  if (!data || !isFetchedAfterMount) return <Loading />;
  if (data.state === "running" || agreedAt === data.generation) return children;
  return (
    <Empty title="The sandbox is not running, and looking does not wake it.">
      <button className="primary" onClick={() => setAgreedAt(data.generation)}>
        Wake it and {purpose}
      </button>
    </Empty>
  );
}
