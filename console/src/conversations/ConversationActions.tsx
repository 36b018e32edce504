import { paramsOf } from "../api/address";
import { api } from "../api/client";
import type { Conversation } from "../api/types";
import { textIn } from "../lib/forms";
import { goTo, hrefOf } from "../lib/route";
import { useAddressOf } from "../shell/session";
import { Exact } from "../ui/Exact";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";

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
  const reset = () => api.POST("/v1/conversations/{id}/reset", { params: paramsOf(address) });
  async function fork(form: FormData) {
    const id = textIn(form, "id");
    await api.POST("/v1/conversations/{id}/fork", { params: paramsOf(address), body: { id } });
    goTo(hrefOf("conversation", { ...address, id }));
  }
  async function remove() {
    await api.DELETE("/v1/conversations/{id}", { params: paramsOf(address) });
    onRemoved?.();
  }

  return (
    <>
      <DialogButton {...asking("Sleep")} action={sleep} disabled={conversation.state !== "running"}>
        <p>
          Its processes end, and the files in <code>/tmp</code>, <code>/run</code> and{" "}
          <code>/dev/shm</code> go. Its other files stay.
        </p>
      </DialogButton>
      <DialogButton {...asking("Fork")} action={fork}>
        <p>
          The copy gets its files as they are now, and no processes. It gets its own copy of the
          changes in review mounts, and shares other mounted folders.
        </p>
        <Field label="Id of the copy" name="id" required />
      </DialogButton>
      <DialogButton {...asking("Reset")} action={reset} danger>
        <p>
          Its processes end and <strong>its files are deleted</strong>, with no undo. Its history,
          its snapshots and mounted folders stay. This is refused while a review mount has changes
          that are not applied.
        </p>
      </DialogButton>
      <DialogButton {...asking("Remove")} action={remove} danger>
        <p>
          <strong>Its files, snapshots, turns and events are deleted</strong>, with no undo. Mounted
          folders stay. This is refused while a review mount has changes that are not applied.
        </p>
      </DialogButton>
    </>
  );
}
