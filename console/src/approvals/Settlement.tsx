import { useQuery } from "@tanstack/react-query";

import { api, dataOf } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import { Status } from "../ui/Badge";

export function Settlement({ id }: { id: string }) {
  const { data } = useQuery({
    ...ON_REQUEST,
    queryKey: ["approval", id],
    queryFn: ({ signal }) =>
      dataOf(api.GET("/v1/approvals/{approval}", { params: { path: { approval: id } }, signal })),
  });
  return (
    <p className="row verdict" role="status">
      {data && <Status of={data.status} />}
      <span className="muted">{data ? data.cause : "It no longer waits."}</span>
    </p>
  );
}
