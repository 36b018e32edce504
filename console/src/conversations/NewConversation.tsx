import { useQuery } from "@tanstack/react-query";

import { paramsOf } from "../api/address";
import { api } from "../api/client";
import { environmentsQuery } from "../api/queries";
import { optionalIn, textIn } from "../lib/forms";
import { goTo, hrefOf } from "../lib/route";
import { useSession } from "../shell/session";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";

async function create(form: FormData) {
  const address = { id: textIn(form, "id"), tenant: optionalIn(form, "tenant") };
  await api.PUT("/v1/conversations/{id}", {
    params: paramsOf(address),
    body: { environment: optionalIn(form, "environment") },
  });
  goTo(hrefOf("conversation", address));
}

export function NewConversation() {
  const { admin, tenant } = useSession();
  const environments = useQuery(environmentsQuery).data;
  return (
    <DialogButton
      primary
      label="New conversation"
      title="New conversation"
      submit="Create"
      action={create}
    >
      <Field label="Id" name="id" required help="Its sandbox starts at its first use." />
      <label className="field">
        Environment
        <select key={environments?.length} name="environment" defaultValue="default">
          {environments?.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
      {admin && <Field label="Tenant" name="tenant" defaultValue={tenant} required />}
    </DialogButton>
  );
}
