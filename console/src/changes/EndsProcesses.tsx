import { useQuery } from "@tanstack/react-query";

import type { Address } from "../api/address";
import { jobsQuery } from "../api/queries";
import { hrefOf } from "../lib/route";
import { Exact } from "../ui/Exact";

/** For the dialog of an action that needs an idle sandbox. */
export function EndsProcesses({ address }: { address: Address }) {
  const running = useQuery(jobsQuery(address)).data?.filter(({ state }) => state === "running");
  return (
    <>
      <p>
        The sandbox's processes end. This is refused while a turn, a job, a terminal or a preview
        uses it.
      </p>
      {running?.map(({ job, terminal, command }) => (
        <p key={job} className="note warn words">
          The {terminal ? "terminal" : "job"} <code>{job}</code> is running <Exact>{command}</Exact>
          .{" "}
          <a
            href={hrefOf("conversation", { ...address, tab: "jobs" })}
            onClick={({ currentTarget }) => currentTarget.closest("dialog")?.close()}
          >
            Stop it under Jobs
          </a>{" "}
          first.
        </p>
      ))}
    </>
  );
}
