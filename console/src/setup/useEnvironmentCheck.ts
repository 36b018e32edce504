import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";

import { api, dataOf, rawBody } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import { useDebounced } from "../lib/useDebounced";

const TYPING_PAUSE_MS = 400;

export interface Problem {
  line: number;
  message: string;
}

function problemIn(error: Error | null): Problem | undefined {
  const [, line, message] = /^[^\n]*?\.toml:(\d+): (.*)$/s.exec(error?.message ?? "") ?? [];
  return message ? { line: Number(line), message } : undefined;
}

export function useEnvironmentCheck(typedName: string, typedSource: string) {
  const name = useDebounced(typedName, TYPING_PAUSE_MS);
  const source = useDebounced(typedSource, TYPING_PAUSE_MS);
  const { data, error } = useQuery({
    ...ON_REQUEST,
    queryKey: ["environment check", name, source],
    queryFn: ({ signal }) =>
      dataOf(
        api.POST("/v1/environments/{name}/check", {
          params: { path: { name: name || "unnamed" } },
          ...rawBody(source, "application/toml"),
          signal,
        }),
      ),
  });
  const problem = useMemo(() => problemIn(error), [error]);
  return { data, error, problem, outdated: name !== typedName || source !== typedSource };
}
