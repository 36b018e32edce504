import { useQuery } from "@tanstack/react-query";

import { type Address, paramsOf } from "../api/address";
import { api, promptly } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { fork } from "../conversations/fork";
import { optionalIn } from "../lib/forms";
import { Empty } from "../ui/Empty";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import type { TabProps } from "./TabProps";

const SNAPSHOTS = "/v1/conversations/{id}/snapshots";
const NOT_COVERED = "Folders in rw mounts are the host's own, and are not covered.";

export function SnapshotsTab({ address }: TabProps) {
  const snapshots = useQuery({
    queryKey: ["snapshots", address],
    queryFn: ({ signal }) =>
      allPages(
        (query) =>
          api.GET(SNAPSHOTS, { params: paramsOf(address, query), signal: promptly(signal) }),
        (page) => page.snapshots,
      ),
    refetchInterval: SLOW_POLL_MS,
  });
  const take = (form: FormData) =>
    api.POST(SNAPSHOTS, { params: paramsOf(address), body: { name: optionalIn(form, "name") } });
  return (
    <>
      <div className="row end">
        <DialogButton
          primary
          label="Take a snapshot"
          title="Take a snapshot"
          submit="Take"
          action={take}
        >
          <p>It copies the files as they are now, and no processes. {NOT_COVERED}</p>
          <Field label="Name" name="name" help="Without one, a name is made up." />
        </DialogButton>
      </div>
      <Loaded query={snapshots}>
        {(rows) => (
          <Table
            label="Snapshots"
            rows={rows}
            keyOf={({ name }) => name}
            columns={[
              { title: "Name", cell: ({ name }) => name },
              { title: "Image", cell: ({ image }) => image },
              { title: "Taken", cell: ({ created }) => <RelativeTime of={created} /> },
            ]}
            actions={({ name }) => <Actions address={address} name={name} />}
            empty={<Empty title="It has no snapshot." />}
          />
        )}
      </Loaded>
    </>
  );
}

function Actions({ address, name }: { address: Address; name: string }) {
  const params = paramsOf(address, {}, { name });
  const asking = (verb: string) => ({
    label: verb,
    submit: verb,
    subject: `the snapshot ${name}`,
    title: `${verb} the snapshot ${name}?`,
  });
  return (
    <>
      <DialogButton {...asking("Fork")} action={(form) => fork(address, form, name)}>
        <Field label="Id of the copy" name="id" required />
      </DialogButton>
      <DialogButton
        {...asking("Restore")}
        danger
        action={() => api.POST(`${SNAPSHOTS}/{name}/restore`, { params })}
      >
        <p>
          The sandbox's processes end, and <strong>its files are replaced</strong>, with any changes
          that are not applied. {NOT_COVERED}
        </p>
      </DialogButton>
      <DialogButton
        {...asking("Delete")}
        danger
        action={() => api.DELETE(`${SNAPSHOTS}/{name}`, { params })}
      >
        <p>There is no undo.</p>
      </DialogButton>
    </>
  );
}
