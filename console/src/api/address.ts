import { ApiError } from "./client";

/** Names a conversation. Only an admin gives the tenant. */
export interface Address {
  id: string;
  tenant?: string;
}

/** Browsers resolve these segments even when they are escaped, and would call another route. */
export function checkAddressable(id: string) {
  if (id === "." || id === "..")
    throw new ApiError({
      code: "invalid_request",
      message: `a browser cannot address a conversation named "${id}"`,
      hint: "use another id, or the carrel command",
    });
}

/** The parameters of a route beneath /v1/conversations/{id}. */
export function paramsOf<const Query extends object = object, Path extends object = object>(
  { id, tenant }: Address,
  query?: Query,
  path?: Path,
) {
  checkAddressable(id);
  return { path: { id, ...(path as Path) }, query: { tenant, ...(query as Query) } };
}
