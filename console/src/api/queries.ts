// The queries that more than one page has.
import { queryOptions } from "@tanstack/react-query";

import { type Address, paramsOf } from "./address";
import { api, dataOf, exactDataOf, promptly } from "./client";
import { allPages } from "./paging";
import type { EventList } from "./types";

export const SLOW_POLL_MS = 10_000;

export const approvalsQuery = queryOptions({
  queryKey: ["approvals"],
  queryFn: ({ signal }) =>
    allPages(
      (query) => api.GET("/v1/approvals", { params: { query }, signal: promptly(signal) }),
      (page) => page.approvals,
    ),
  // The tab's title has their number.
  refetchIntervalInBackground: true,
});

export const environmentsQuery = queryOptions({
  queryKey: ["environments"],
  queryFn: ({ signal }) =>
    allPages(
      (query) => api.GET("/v1/environments", { params: { query }, signal: promptly(signal) }),
      (page) => page.environments,
    ),
  refetchInterval: SLOW_POLL_MS,
});

export const conversationQuery = (address: Address) =>
  queryOptions({
    queryKey: ["conversation", address],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/conversations/{id}", { params: paramsOf(address), signal: promptly(signal) }),
      ),
  });

export const jobsQuery = (address: Address) =>
  queryOptions({
    queryKey: ["jobs", address],
    queryFn: async ({ signal }) => {
      const request = { params: paramsOf(address), signal: promptly(signal) };
      return (await dataOf(api.GET("/v1/conversations/{id}/jobs", request))).jobs.toReversed();
    },
  });

export const fetchNewestEvents = (
  address: Address,
  query: { limit: number; cursor?: string },
  signal?: AbortSignal,
) =>
  exactDataOf<EventList>(
    api.GET("/v1/conversations/{id}/events", {
      params: paramsOf(address, { order: "newest", ...query }),
      parseAs: "text",
      signal,
    }),
  );
