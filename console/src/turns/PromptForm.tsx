import { useMutation, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";

import type { Address } from "../api/address";
import { api } from "../api/client";
import { allPages } from "../api/paging";
import { useDraft } from "../lib/drafts";
import { onSubmitted, optionalIn, submitOnControlEnter } from "../lib/forms";
import { ErrorNote } from "../ui/ErrorNote";
import { startTurn } from "./activation";

interface Props {
  address: Address;
  interactive: boolean;
  /** While a turn is open, a prompt can be written but not sent. */
  waiting: boolean;
  draftKey: string;
  onSent: () => void;
  children: ReactNode;
}

export function PromptForm({ address, interactive, waiting, draftKey, onSent, children }: Props) {
  const [prompt = "", setPrompt] = useDraft<string>(draftKey);
  const harnesses = useQuery({
    queryKey: ["harnesses"],
    queryFn: ({ signal }) =>
      allPages(
        (query) => api.GET("/v1/harnesses", { params: { query }, signal }),
        (page) => page.harnesses.filter(({ installed }) => installed),
      ),
    refetchInterval: false,
  }).data;
  const send = useMutation({
    mutationFn: (harness?: string) => startTurn(address, { prompt, harness, interactive }),
    onSuccess: () => {
      setPrompt("");
      onSent();
    },
  });
  const ready = !waiting && !send.isPending;
  return (
    <form
      className="stack"
      onSubmit={onSubmitted((form) => ready && send.mutate(optionalIn(form, "harness")))}
    >
      <ErrorNote error={send.error} />
      <textarea
        aria-label="Prompt"
        placeholder="A prompt for the agent. Ctrl+Enter sends it."
        rows={2}
        required
        readOnly={send.isPending}
        value={prompt}
        onChange={({ target }) => setPrompt(target.value)}
        onKeyDown={submitOnControlEnter}
      />
      <div className="row end">
        {children}
        {!!harnesses?.length && (
          <select name="harness" aria-label="Harness">
            <option value="">The environment's harness</option>
            {harnesses.map(({ name, title }) => (
              <option key={name} value={name}>
                {title}
              </option>
            ))}
          </select>
        )}
        <button className="primary" disabled={!ready}>
          Send
        </button>
      </div>
    </form>
  );
}
