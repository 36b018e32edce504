import type { Applied } from "../api/types";
import { counted } from "../lib/format";
import { Exact } from "../ui/Exact";

export function AppliedNote({
  applied,
  left,
  commit,
  remarks,
  branch,
}: Applied & { branch?: string }) {
  return (
    <div className="note good" role="status">
      <p>
        {commit ? (
          <>
            Made the branch <Exact>{branch ?? ""}</Exact> at <code>{commit.slice(0, 10)}</code>,
            with {counted(applied.length, "change")}.
          </>
        ) : (
          `Applied ${counted(applied.length, "change")}.`
        )}{" "}
        {left.length > 0 && `Left in the sandbox: ${counted(left.length, "file")}.`}
      </p>
      {remarks.map((remark, index) => (
        <p key={index} className="words muted">
          {remark}
        </p>
      ))}
    </div>
  );
}
