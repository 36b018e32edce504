import { api, dataOf } from "../api/client";
import type { NewToken } from "../api/types";
import { optionalIn, textIn, wordsIn } from "../lib/forms";
import { Checkbox, Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";

const DAY_MS = 86_400_000;

function create(form: FormData) {
  const days = optionalIn(form, "days");
  const body = {
    label: optionalIn(form, "label"),
    tenant: textIn(form, "tenant"),
    admin: form.has("admin"),
    environments: wordsIn(form, "environments"),
    conversation: optionalIn(form, "conversation"),
    grants: wordsIn(form, "grants"),
    expires_in_ms: days ? Number(days) * DAY_MS : undefined,
  };
  return dataOf(api.POST("/v1/tokens", { body }));
}

export function NewTokenButton({ onMade }: { onMade: (token: NewToken) => void }) {
  return (
    <DialogButton
      primary
      label="New token"
      title="New token"
      submit="Create"
      action={async (form) => onMade(await create(form))}
    >
      <Field label="Label" name="label" help="What it is for." />
      <Field label="Tenant" name="tenant" defaultValue="default" required />
      <Field
        label="Environments"
        name="environments"
        help="Globs. Without any, the tenant default has all, and another only the one named default."
      />
      <Field label="Conversation" name="conversation" help="Limits it to that one." />
      <Field label="Grants" name="grants" help="Globs over shell and tools' names. Default: all." />
      <Field
        label="Days until it expires"
        name="days"
        type="number"
        min={1}
        max={3650}
        defaultValue={90}
        help="Leave it empty for never."
      />
      <Checkbox label="Admin: may do everything, in every tenant" name="admin" />
    </DialogButton>
  );
}
