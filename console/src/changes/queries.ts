import { queryOptions } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { ON_REQUEST, queryClient } from "../api/queryClient";
import { readStart } from "../api/streams";
import type { Change, ChangeCounts } from "../api/types";

const LONGEST_PATCH = 2 ** 18;

export const pathOf = ({ mount, path }: Change) => `${mount}/${path}`;

export const changesQuery = (address: Address) =>
  queryOptions({
    ...ON_REQUEST,
    queryKey: ["changes", address],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/v1/conversations/{id}/changes", { params: paramsOf(address), signal })),
  });

export const patchQuery = (address: Address, path: string) =>
  queryOptions({
    ...ON_REQUEST,
    queryKey: ["changes", address, path],
    queryFn: async ({ signal }) => {
      const params = paramsOf(address, { path, readable: true });
      const body = await dataOf(
        api.GET("/v1/conversations/{id}/changes/patch", { params, parseAs: "stream", signal }),
      );
      const { head, whole } = await readStart(body, LONGEST_PATCH);
      return { text: await head.text(), whole };
    },
  });

/** The lists come first, since a file's patch is an error once its change has gone. */
export async function refreshChanges() {
  const ofLength = (length: number) => ({
    queryKey: ["changes"],
    predicate: ({ queryKey }: { queryKey: readonly unknown[] }) => queryKey.length === length,
  });
  await queryClient.invalidateQueries(ofLength(2));
  void queryClient.invalidateQueries(ofLength(3));
}

export function describeCounts({ added, modified, deleted }: ChangeCounts) {
  const parts = Object.entries({ deleted, modified, added }).filter(([, count]) => count > 0);
  return (
    parts.map(([kind, count]) => `${count.toLocaleString()} ${kind}`).join(", ") ||
    "No file changed"
  );
}
