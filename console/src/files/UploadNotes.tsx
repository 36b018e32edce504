import { counted } from "../lib/format";
import { Exact } from "../ui/Exact";
import { batches, dismiss, isOver } from "./uploads";

export function UploadNotes() {
  return batches.useValue().map((batch) => {
    const { id, address, total, sent, failures } = batch;
    const failed = failures.length > 0;
    return (
      <div
        key={id}
        className={`note ${failed ? "bad" : "info"}`}
        role={failed ? "alert" : "status"}
      >
        <div className="row between">
          <p>
            {isOver(batch) ? "Uploaded" : "Uploading: done"} {sent} of {counted(total, "file")} to{" "}
            <Exact>{address.id}</Exact>.
          </p>
          {isOver(batch) && <button onClick={() => dismiss(batch)}>Dismiss</button>}
        </div>
        {failures.map(({ name, reason }) => (
          <p key={name} className="words">
            <Exact>{name}</Exact>: {reason}
          </p>
        ))}
      </div>
    );
  });
}
