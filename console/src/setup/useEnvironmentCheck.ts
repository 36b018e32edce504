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

/** An error about a missing secret, source or image has no line, but quotes what is missing. */
function lineOfQuoted(message: string, source: string) {
  const lines = source.split("\n").map((line) => (line.trimStart().startsWith("#") ? "" : line));
  const spellings = [...message.matchAll(/'([^']+)'/g)].flatMap(([, name = ""]) => [
    `\${secret:${name}}`,
    `"${name}"`,
    `'${name}'`,
    // An image is quoted with its tag, and a source as an absolute path.
    `${name
      .replace(/:latest$/, "")
      .split("/")
      .at(-1)}"`,
  ]);
  return spellings.map((text) => lines.findIndex((line) => line.includes(text)) + 1).find(Boolean);
}

function problemIn(error: Error | null, source: string): Problem | undefined {
  if (!error) return undefined;
  const [, given, message] = /^[^\n':]*:(\d+): (.*)$/s.exec(error.message) ?? [];
  if (message) return { line: Number(given), message };
  const line = lineOfQuoted(error.message, source);
  return line ? { line, message: error.message } : undefined;
}

export function useEnvironmentCheck(typedName: string, typedSource: string) {
  const name = useDebounced(typedName, TYPING_PAUSE_MS);
  const source = useDebounced(typedSource, TYPING_PAUSE_MS);
  const { data, error } = useQuery({
    ...ON_REQUEST,
    // What was missing may have been added in another window.
    refetchOnWindowFocus: true,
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
  const problem = useMemo(() => problemIn(error, source), [error, source]);
  return { data, error, problem, outdated: name !== typedName || source !== typedSource };
}
