import { paramsOf } from "../api/address";
import { api } from "../api/client";
import type { Conversation } from "../api/types";
import { useAddressOf } from "../shell/session";
import { Exact } from "../ui/Exact";
import { Checkbox, Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { fork } from "./fork";
import { isSnapshot } from "./state";

const FORCE = <Checkbox label="Also give up changes that are not applied" name="force" />;

interface Props {
  conversation: Conversation;
  onRemoved?: () => void;
}

export function ConversationActions({ conversation, onRemoved }: Props) {
  const address = useAddressOf()(conversation);
  const asking = (verb: string) => ({
    label: verb,
    submit: verb,
    subject: conversation.id,
    title: (
      <>
        {verb} <Exact>{conversation.id}</Exact>
        {address.tenant && ` of the tenant ${address.tenant}`}?
      </>
    ),
  });

  const sleep = () => api.POST("/v1/conversations/{id}/sleep", { params: paramsOf(address) });
  const reset = (form: FormData) =>
    api.POST("/v1/conversations/{id}/reset", {
      params: paramsOf(address),
      body: { force: form.has("force") },
    });
  async function remove(form: FormData) {
    await api.DELETE("/v1/conversations/{id}", {
      params: paramsOf(address, { force: form.has("force") }),
    });
    onRemoved?.();
  }

  return (
    <>
      {!isSnapshot(conversation) && (
        <DialogButton
          {...asking("Sleep")}
          action={sleep}
          disabled={conversation.state !== "running"}
        >
          <p>
            Its processes end, and the files in <code>/tmp</code>, <code>/run</code> and{" "}
            <code>/dev/shm</code> go. Its other files stay.
          </p>
        </DialogButton>
      )}
      <DialogButton {...asking("Fork")} action={(form) => fork(address, form)}>
        <p>
          The copy gets its files as they are now, and no processes. It gets its own copy of the
          changes in review mounts, and shares other mounted folders.
        </p>
        <Field label="Id of the copy" name="id" required />
      </DialogButton>
      {!isSnapshot(conversation) && (
        <DialogButton {...asking("Reset")} action={reset} danger>
          <p>
            Its processes end and <strong>its files are deleted</strong>, with no undo. Its history,
            its snapshots and mounted folders stay.
          </p>
          {FORCE}
        </DialogButton>
      )}
      <DialogButton {...asking("Remove")} action={remove} danger>
        <p>
          <strong>Its files, snapshots, turns and events are deleted</strong>, with no undo. Mounted
          folders stay.
        </p>
        {FORCE}
      </DialogButton>
    </>
  );
}
