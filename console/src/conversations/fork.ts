import { type Address, checkAddressable, paramsOf } from "../api/address";
import { api } from "../api/client";
import { textIn } from "../lib/forms";
import { goTo, hrefOf } from "../lib/route";

/** Makes the copy that the form's `id` names, and opens it. */
export async function fork(address: Address, form: FormData, snapshot?: string) {
  const id = textIn(form, "id");
  checkAddressable(id);
  await api.POST("/v1/conversations/{id}/fork", {
    params: paramsOf(address),
    body: { id, snapshot },
  });
  goTo(hrefOf("conversation", { ...address, id, source: address.id }));
}
