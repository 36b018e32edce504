import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import { noticeText } from "../lib/notices";

/** It acknowledges none: they are owed to the conversation's user, who may be someone else. */
export function PendingNotices({ address }: { address: Address }) {
  const pending = useQuery({
    queryKey: ["notices", address],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/conversations/{id}/notices", {
          params: paramsOf(address, { audience: "user" }),
          signal: promptly(signal),
        }),
      ),
  });
  return pending.data?.notices.map(({ id, reason, text }) => (
    <p key={id} className="note info words" role="status">
      <strong>Pending notice</strong> <code>{reason}</code>: {noticeText(text)}
    </p>
  ));
}
