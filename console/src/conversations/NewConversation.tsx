import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, hasCode } from "../api/client";
import { environmentsQuery } from "../api/queries";
import { optionalIn, textIn } from "../lib/forms";
import { goTo, hrefOf } from "../lib/route";
import { useSession } from "../shell/session";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";

async function exists(address: Address) {
  try {
    await api.GET("/v1/conversations/{id}", { params: paramsOf(address) });
    return true;
  } catch (error) {
    if (hasCode(error, "not_found")) return false;
    throw error;
  }
}

async function create(form: FormData) {
  const address = { id: textIn(form, "id"), tenant: optionalIn(form, "tenant") };
  // The PUT alone would succeed for one that exists with the same environment.
  if (await exists(address))
    throw new Error(
      `The conversation "${address.id}" exists already. Choose another id, or open it from the list.`,
    );
  await api.PUT("/v1/conversations/{id}", {
    params: paramsOf(address),
    body: { environment: optionalIn(form, "environment") },
  });
  goTo(hrefOf("conversation", address));
}

function EnvironmentField() {
  const environments = useQuery(environmentsQuery).data;
  return (
    <label className="field">
      Environment
      <select key={environments?.length} name="environment" defaultValue="default">
        {environments?.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

export function NewConversation() {
  const { admin, tenant } = useSession();
  return (
    <DialogButton
      primary
      label="New conversation"
      title="New conversation"
      submit="Create"
      action={create}
    >
      <Field label="Id" name="id" required help="Its sandbox starts at its first use." />
      <EnvironmentField />
      {admin && <Field label="Tenant" name="tenant" defaultValue={tenant} required />}
    </DialogButton>
  );
}
