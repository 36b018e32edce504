import { createContext, use } from "react";

import type { Address } from "../api/address";
import type { Token } from "../api/types";

export const SessionContext = createContext<Token | null>(null);
export const ConnectionLostContext = createContext(false);

export const useSession = () => use(SessionContext)!;
export const useConnectionLost = () => use(ConnectionLostContext);

/** An admin names the tenant in each call; anyone else has only their own. */
export function useAddressOf() {
  const { admin } = useSession();
  return ({ id, tenant }: Address): Address => (admin ? { id, tenant } : { id });
}
