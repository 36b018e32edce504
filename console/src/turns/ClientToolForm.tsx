import { useMutation } from "@tanstack/react-query";

import type { Address } from "../api/address";
import type { PendingCall } from "../api/types";
import { useDraft } from "../lib/drafts";
import { parseExactly } from "../lib/exactJson";
import { onSubmitted, submitOnControlEnter } from "../lib/forms";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { Checkbox } from "../ui/Field";
import { answerCall } from "./activation";

interface Props {
  address: Address;
  call: PendingCall;
  interactive: boolean;
}

export function ClientToolForm({ address, call, interactive }: Props) {
  const [text = "", setText] = useDraft<string>(`result ${call.call}`);
  const answer = useMutation({
    onSuccess: () => setText(""),
    mutationFn: async (form: FormData) =>
      answerCall(address, call.call, {
        result: form.has("json") ? parseExactly(text) : text,
        is_error: form.has("failed"),
        interactive,
      }),
  });
  return (
    <form
      className="card stack"
      aria-label={`Answer ${call.tool}`}
      onSubmit={onSubmitted(answer.mutate)}
    >
      <p>
        The agent called <Exact>{call.tool}</Exact> with these arguments, and waits for your result.
      </p>
      <pre>
        <Exact lines>{JSON.stringify(call.arguments, null, 2)}</Exact>
      </pre>
      <textarea
        value={text}
        onChange={({ target }) => setText(target.value)}
        aria-label="Result"
        placeholder="The result"
        rows={2}
        required
        onKeyDown={submitOnControlEnter}
      />
      <ErrorNote error={answer.error} />
      <div className="row end">
        <Checkbox label="It is JSON" name="json" />
        <Checkbox label="The tool failed" name="failed" />
        <button className="primary" disabled={answer.isPending}>
          Send the result
        </button>
      </div>
    </form>
  );
}
