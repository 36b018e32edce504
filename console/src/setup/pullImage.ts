import { api, ApiError, AS_STREAM, dataOf } from "../api/client";
import { readEvents } from "../api/streams";
import type { ErrorDetail } from "../api/types";
import { formatBytes } from "../lib/format";
import { exactTextIn, optionalIn, textIn } from "../lib/forms";
import type { Work } from "../ui/FormDialog";

type PullEvent =
  | { type: "progress"; step: string; done: number; total: number }
  | { type: "result" }
  | { type: "error"; error: ErrorDetail };

export async function pullImage(form: FormData, { signal, report }: Work) {
  const body = {
    reference: textIn(form, "reference"),
    username: optionalIn(form, "username"),
    password: exactTextIn(form, "password") || undefined,
  };
  report("Waiting for the registry…");
  let pulled = false;
  await readEvents(
    await dataOf(api.POST("/v1/images", { body, signal, ...AS_STREAM })),
    (messages) => {
      for (const event of messages.map(({ data }) => JSON.parse(data) as PullEvent)) {
        if (event.type === "error") throw new ApiError(event.error);
        if (event.type === "result") pulled = true;
        else
          report(
            event.total > 0
              ? `${event.step}: ${formatBytes(event.done)} of ${formatBytes(event.total)}`
              : event.step,
          );
      }
    },
  );
  if (!pulled) throw new Error("the connection ended before the pull had");
}
