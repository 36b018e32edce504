import type { ApiError } from "../api/client";
import { ErrorNote } from "../ui/ErrorNote";
import { Facts } from "../ui/Facts";
import type { useEnvironmentCheck } from "./useEnvironmentCheck";

export function CheckResult({ check }: { check: ReturnType<typeof useEnvironmentCheck> }) {
  const { data, error, problem, outdated } = check;
  const atLine = problem && {
    message: `Line ${problem.line}: ${problem.message}`,
    hint: (error as ApiError).hint,
  };
  return (
    <section className="card stack" aria-label="Check">
      <div className="row between">
        <h2>What it gives</h2>
        {(outdated || (!data && !error)) && <small>Checking…</small>}
      </div>
      <ErrorNote error={atLine ?? error} />
      {data?.warnings.map((warning, index) => (
        <p key={index} className="note warn words">
          {warning}
        </p>
      ))}
      {data && <Facts of={data.summary.map(([label = "", text]) => [label, text])} />}
    </section>
  );
}
