import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, dataOf, promptly } from "../api/client";
import type { Limits } from "../api/types";
import { formatBytes } from "../lib/format";
import { Facts } from "../ui/Facts";
import { Plot, type Point } from "./Plot";

const SHORTEST_SPAN_MS = 10_000;
const LONGEST_SPAN_MS = 300_000;
// CPU time comes in ticks, which over a shorter step would draw spikes that never were.
const SHORTEST_CPU_STEP_MS = 1000;
const MEBIBYTE = 2 ** 20;

interface Sample {
  time: number;
  running: boolean;
  memory_bytes: number | null;
  cpu_ms: number | null;
}

function cpuPercentages(samples: Sample[]): Point[] {
  return samples.map(({ time, cpu_ms }) => {
    const before = samples.findLast((sample) => time - sample.time >= SHORTEST_CPU_STEP_MS);
    // A new sandbox counts from nothing again.
    if (cpu_ms === null || !before || before.cpu_ms === null || cpu_ms < before.cpu_ms)
      return { time, value: null };
    return { time, value: (100 * (cpu_ms - before.cpu_ms)) / (time - before.time) };
  });
}

export function UsagePlots({ address, limits }: { address: Address; limits: Limits | null }) {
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
      return [
        ...earlier.filter((sample) => time - sample.time < LONGEST_SPAN_MS),
        { time, ...usage },
      ];
    },
  });
  const absence = error ? "unknown" : samples.at(-1)?.running === false ? "not running" : "–";
  const measuredMs = (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);
  const spanMs = Math.max(SHORTEST_SPAN_MS, measuredMs);
  const shared = { spanMs, absence, live: !error };
  return (
    <div className="card stack">
      <Plot
        {...shared}
        title="Memory"
        points={samples.map(({ time, memory_bytes }) => ({ time, value: memory_bytes }))}
        leastTop={MEBIBYTE}
        limit={limits?.memory_bytes}
        format={formatBytes}
      />
      <Plot
        {...shared}
        title="CPU"
        points={cpuPercentages(samples)}
        leastTop={100}
        limit={limits?.cpus && 100 * limits.cpus}
        format={(percent) => `${Math.round(percent)}%`}
      />
      <small>
        The last {Math.round(spanMs / 1000)} s, measured while this page is open. 100% is one CPU.
      </small>
      {limits && (
        <Facts
          of={[
            ["Process limit", limits.processes?.toLocaleString() ?? "none"],
            ["Disk limit", limits.disk_bytes === null ? "none" : formatBytes(limits.disk_bytes)],
          ]}
        />
      )}
    </div>
  );
}
