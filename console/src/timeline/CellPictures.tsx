import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import { ON_REQUEST } from "../api/queryClient";
import { counted } from "../lib/format";
import { Loaded } from "../ui/Loaded";

export function CellPictures({
  address,
  call,
  count,
}: {
  address: Address;
  call: string;
  count: number;
}) {
  const query = useQuery({
    ...ON_REQUEST,
    queryKey: ["pictures", address, call],
    queryFn: ({ signal }) =>
      dataOf(
        api.GET("/v1/conversations/{id}/code/pictures", {
          params: paramsOf(address, { call }),
          signal,
        }),
      ),
  });
  return (
    <Loaded query={query}>
      {({ pictures }) => (
        <div className="stack">
          {pictures.map(({ media_type, data }, index) => (
            <img
              key={index}
              className="picture"
              alt={`Picture ${index + 1} of the cell`}
              src={`data:${media_type};base64,${data}`}
            />
          ))}
          {pictures.length < count && (
            <small>
              Not kept: {counted(count - pictures.length, "picture")}. A sandbox keeps only its
              newest, while it runs.
            </small>
          )}
        </div>
      )}
    </Loaded>
  );
}
