import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf } from "../api/client";
import type { Log } from "../api/types";
import { Loaded } from "../ui/Loaded";
import { LogView } from "../ui/LogView";

interface Props {
  address: Address;
  of: { job?: string; service?: string };
  asleep: boolean;
}

export function SandboxLog({ address, of, asleep }: Props) {
  const log = useQuery({
    queryKey: ["log", address, of],
    queryFn: ({ client, queryKey, signal }): Promise<Log> => {
      // Only the first reading may wake it, to which a person has agreed.
      const wake = asleep && !client.getQueryData(queryKey);
      return dataOf(
        api.GET("/v1/conversations/{id}/log", {
          params: paramsOf(address, { ...of, wake }),
          signal,
        }),
      );
    },
  });
  return <Loaded query={log}>{(data) => <LogView label="Log" log={data} />}</Loaded>;
}
