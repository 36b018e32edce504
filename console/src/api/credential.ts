import { useSyncExternalStore } from "react";

const STORAGE_KEY = "carrel.token";

type Credential =
  | {
      state: "signed-in";
      token: string;
      /** Why a sign-in link did not replace it. */ keptBecause?: string;
    }
  | { state: "signing-in" }
  | { state: "signed-out"; why?: string };

const stored = sessionStorage.getItem(STORAGE_KEY);
let credential: Credential = stored
  ? { state: "signed-in", token: stored }
  : { state: "signed-out" };
const listeners = new Set<() => void>();

export function setCredential(next: Credential) {
  credential = next;
  if (next.state === "signed-in") sessionStorage.setItem(STORAGE_KEY, next.token);
  else sessionStorage.removeItem(STORAGE_KEY);
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const currentToken = () => (credential.state === "signed-in" ? credential.token : undefined);

export const useCredential = () => useSyncExternalStore(subscribe, () => credential);
