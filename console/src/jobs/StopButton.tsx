import { type Address, paramsOf } from "../api/address";
import { api } from "../api/client";
import { DialogButton } from "../ui/FormDialog";

export function StopButton({ address, job }: { address: Address; job: string }) {
  return (
    <DialogButton
      label="Stop"
      subject={job}
      title={`Stop ${job}?`}
      submit="Stop"
      danger
      action={() =>
        api.POST("/v1/conversations/{id}/jobs/{job}/stop", {
          params: paramsOf(address, {}, { job }),
        })
      }
    >
      <p>Its program is asked to end, and is killed after three seconds.</p>
    </DialogButton>
  );
}
