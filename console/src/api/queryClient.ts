import { MutationCache, QueryClient } from "@tanstack/react-query";

export const POLL_MS = 2000;

/** Options for a query that may wake a sandbox, and so runs only when a person asks for it. */
export const ON_REQUEST = {
  refetchInterval: false,
  refetchOnWindowFocus: false,
  refetchOnReconnect: false,
  meta: { onRequest: true },
} as const;

export const queryClient: QueryClient = new QueryClient({
  defaultOptions: {
    // Nothing is kept for a page that was left, so that it never reopens with old data.
    queries: { gcTime: 0, refetchInterval: POLL_MS, retry: false, networkMode: "always" },
    mutations: { gcTime: 0, networkMode: "always" },
  },
  mutationCache: new MutationCache({ onSettled: () => void refreshPolls() }),
});

export const refreshPolls = () =>
  queryClient.invalidateQueries({ predicate: (query) => !query.meta?.onRequest });
