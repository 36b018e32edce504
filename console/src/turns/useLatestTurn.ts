import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";

import { type Address, paramsOf } from "../api/address";
import { api, exactDataOf } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { refreshPolls } from "../api/queryClient";
import type { Outcome, TrailEvent } from "../api/types";
import { textOf } from "../timeline/entries";

const CHANGES_STATUS = ["turn", "resume", "outcome"];

export const isOpen = (turn?: Outcome | null) =>
  turn?.status === "running" || turn?.status === "paused";

async function fetchTurn(address: Address, turn: string, signal: AbortSignal) {
  const params = paramsOf(address, {}, { turn });
  return exactDataOf<Outcome>(
    api.GET("/v1/conversations/{id}/turns/{turn}", { params, parseAs: "text", signal }),
  );
}

async function fetchLastTurn(address: Address, signal: AbortSignal) {
  const turns = await allPages(
    (query) =>
      api.GET("/v1/conversations/{id}/turns", { params: paramsOf(address, query), signal }),
    (page) => page.turns,
  );
  const last = turns.at(-1);
  return last ? fetchTurn(address, last.turn, signal) : null;
}

/** Events only say when to ask: whether a turn still runs is for the daemon to judge. */
export function useLatestTurn(address: Address, events: TrailEvent[], hasEarlier: boolean) {
  const newest = events.findLast(({ turn }) => turn);
  const id = textOf(newest, "turn");
  const query = useQuery({
    queryKey: ["latest turn", address, id],
    queryFn: async ({ signal }): Promise<Outcome | null> => {
      if (id) return fetchTurn(address, id, signal);
      return hasEarlier ? fetchLastTurn(address, signal) : null;
    },
    refetchInterval: ({ state }) => (isOpen(state.data) || !!state.error) && SLOW_POLL_MS,
  });
  const change = events.findLast(({ type }) => CHANGES_STATUS.includes(type))?.seq;
  useEffect(() => {
    if (change) void refreshPolls();
  }, [change]);
  return query;
}
