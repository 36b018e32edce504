import { useSyncExternalStore } from "react";

type Params = Record<string, string | undefined>;

/** Names go in the query, where any character is safe: #/conversation?id=a%2Fb */
export function hrefOf(page: string, params: Params = {}) {
  const given = Object.entries(params).filter((entry): entry is [string, string] => !!entry[1]);
  return `#/${page}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

export const goTo = (href: string) => location.assign(href);

/** Tells the page at once, since a field that got its value back later would lose its caret. */
export function replaceWith(href: string) {
  history.replaceState(null, "", href);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

function subscribe(listener: () => void) {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function useRoute(): { page: string; params: Params } {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  const [, page, query] = /^#\/([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { page: page || "conversations", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Gives the link to the present page with these parameters changed. */
export function useHrefWith() {
  const { page, params } = useRoute();
  return (changes: Params) => hrefOf(page, { ...params, ...changes });
}
