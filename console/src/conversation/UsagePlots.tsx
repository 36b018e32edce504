import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import { formatBytes } from "../lib/format";
import { Plot, type Point } from "./Plot";

const SPAN_MS = 120_000;
const MEBIBYTE = 2 ** 20;

interface Sample {
  time: number;
  running: boolean;
  memory_bytes: number | null;
  cpu_ms: number | null;
}

function cpuPercentages(samples: Sample[]): Point[] {
  return samples.map(({ time, cpu_ms }, index) => {
    const before = samples[index - 1];
    // A new sandbox counts from nothing again.
    if (cpu_ms === null || !before || before.cpu_ms === null || cpu_ms < before.cpu_ms)
      return { time, value: null };
    return { time, value: (100 * (cpu_ms - before.cpu_ms)) / Math.max(time - before.time, 1) };
  });
}

export function UsagePlots({ address }: { address: Address }) {
  const { data: samples = [], error } = useQuery({
    queryKey: ["usage", address],
    queryFn: async ({ client, queryKey, signal }): Promise<Sample[]> => {
      const usage = await dataOf(
        api.GET("/v1/conversations/{id}/usage", {
          params: paramsOf(address),
          signal: promptly(signal),
        }),
      );
      const time = Date.now();
      const earlier = client.getQueryData<Sample[]>(queryKey) ?? [];
      return [...earlier.filter((sample) => time - sample.time < SPAN_MS), { time, ...usage }];
    },
  });
  const absence = error ? "unknown" : samples.at(-1)?.running === false ? "not running" : "–";
  const shared = { spanMs: SPAN_MS, absence, live: !error };
  return (
    <div className="card stack">
      <Plot
        {...shared}
        title="Memory"
        points={samples.map(({ time, memory_bytes }) => ({ time, value: memory_bytes }))}
        leastTop={MEBIBYTE}
        format={formatBytes}
      />
      <Plot
        {...shared}
        title="CPU"
        points={cpuPercentages(samples)}
        leastTop={100}
        format={(percent) => `${Math.round(percent)}%`}
      />
      <small>Up to 2 minutes, while this page is open. 100% is one CPU.</small>
    </div>
  );
}
