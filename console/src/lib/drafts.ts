import { useState } from "react";

// In localStorage, since the link that replaces an expired session opens in another tab.
const PREFIX = "carrel.draft ";

export function readDraft<Value>(key: string) {
  return (JSON.parse(localStorage.getItem(PREFIX + key) ?? "null") as Value | null) ?? undefined;
}

export function saveDraft(key: string, value: unknown) {
  localStorage.removeItem(PREFIX + key);
  try {
    if (value) localStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    // A text that is too large to store can still be sent.
  }
}

export function forgetDrafts() {
  for (const key of Object.keys(localStorage))
    if (key.startsWith(PREFIX)) localStorage.removeItem(key);
}

/** Like useState, for what a person has typed and not yet sent. `key` must not change. */
export function useDraft<Value>(key: string) {
  const [draft, setDraft] = useState<Value | undefined>(() => readDraft<Value>(key));
  function change(next: Value | undefined) {
    setDraft(next);
    saveDraft(key, next);
  }
  return [draft, change] as const;
}
