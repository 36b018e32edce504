import { useQuery } from "@tanstack/react-query";
import { useId } from "react";

import { api, dataOf } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import type { TabProps } from "../conversation/TabProps";
import { onSubmitted, textIn } from "../lib/forms";
import { goTo, useHrefWith, useRoute } from "../lib/route";

export function CompareForm({ address, conversation: { environment } }: TabProps) {
  const { params } = useRoute();
  const hrefWith = useHrefWith();
  const listId = useId();
  // A fork has its source's environment.
  const query = { environment, tenant: address.tenant };
  const candidates = useQuery({
    ...ON_REQUEST,
    queryKey: ["conversations", query],
    queryFn: ({ signal }) => dataOf(api.GET("/v1/conversations", { params: { query }, signal })),
  }).data?.conversations;
  if (params.compare)
    return <button onClick={() => goTo(hrefWith({ compare: undefined }))}>Stop comparing</button>;
  return (
    <form
      className="row"
      onSubmit={onSubmitted((form) => goTo(hrefWith({ compare: textIn(form, "id") })))}
    >
      <input
        name="id"
        aria-label="Compare with"
        placeholder="A fork's id"
        list={listId}
        defaultValue={params.source}
        autoComplete="off"
        required
      />
      <datalist id={listId}>
        {candidates?.map(({ id }) => id !== address.id && <option key={id} value={id} />)}
      </datalist>
      <button>Compare</button>
    </form>
  );
}
