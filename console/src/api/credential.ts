import { createStore } from "../lib/store";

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
const store = createStore<Credential>(
  stored ? { state: "signed-in", token: stored } : { state: "signed-out" },
);

export function setCredential(next: Credential) {
  if (next.state === "signed-in") sessionStorage.setItem(STORAGE_KEY, next.token);
  else sessionStorage.removeItem(STORAGE_KEY);
  store.set(next);
}

export function currentToken() {
  const credential = store.get();
  return credential.state === "signed-in" ? credential.token : undefined;
}

export const useCredential = store.useValue;
