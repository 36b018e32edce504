import { useMutation } from "@tanstack/react-query";
import { useState } from "react";

import type { Address } from "../api/address";
import type { TrailEvent } from "../api/types";
import { useConnectionLost } from "../shell/session";
import { Status } from "../ui/Badge";
import { ErrorNote } from "../ui/ErrorNote";
import { Checkbox } from "../ui/Field";
import { cancelTurn } from "./activation";
import { ClientToolForm } from "./ClientToolForm";
import { PromptForm } from "./PromptForm";
import { isOpen, useLatestTurn } from "./useLatestTurn";

interface Props {
  address: Address;
  events: TrailEvent[];
  hasEarlier: boolean;
  draftKey: string;
  onSent: () => void;
}

export function TurnPanel({ address, events, hasEarlier, ...ofPrompt }: Props) {
  const { data: turn, error } = useLatestTurn(address, events, hasEarlier);
  const lost = useConnectionLost();
  const [interactive, setInteractive] = useState(true);
  const cancel = useMutation({ mutationFn: (id: string) => cancelTurn(address, id) });
  const open = isOpen(turn);
  return (
    <section className="stack" aria-label="Turn">
      {!lost && <ErrorNote error={error} />}
      {turn && open && (
        <>
          <div className="row between">
            <span role="status">
              The turn is <Status of={turn.status} />
            </span>
            <button disabled={cancel.isPending} onClick={() => cancel.mutate(turn.turn)}>
              Cancel the turn
            </button>
          </div>
          <ErrorNote error={cancel.error} />
          {turn.status === "paused" &&
            turn.pending.map((call) => (
              <ClientToolForm key={call.call} {...{ address, call, interactive }} />
            ))}
        </>
      )}
      <div hidden={turn?.status === "paused"}>
        <PromptForm address={address} interactive={interactive} waiting={open} {...ofPrompt}>
          <Checkbox
            label="Let it ask for access"
            checked={interactive}
            onChange={({ target }) => setInteractive(target.checked)}
          />
        </PromptForm>
      </div>
    </section>
  );
}
