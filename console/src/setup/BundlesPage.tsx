import { useQuery } from "@tanstack/react-query";

import { api, promptly, rawBody } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { counted, formatBytes, shortDigest } from "../lib/format";
import { fileIn, textIn } from "../lib/forms";
import { Empty } from "../ui/Empty";
import { Field } from "../ui/Field";
import { DialogButton } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { UsedBy, withTag } from "./UsedBy";

const push = (form: FormData) =>
  api.PUT("/v1/bundles/{bundle}", {
    params: { path: { bundle: textIn(form, "name") } },
    ...rawBody(fileIn(form, "archive")),
  });

const referenceTo = (bundle: { name: string; tag: string | null; digest: string }) =>
  bundle.tag ? `${bundle.name}:${bundle.tag}` : `${bundle.name}@${bundle.digest}`;

function Remove({ bundle }: { bundle: string }) {
  return (
    <DialogButton
      label="Remove"
      subject={bundle}
      title={`Remove ${bundle}?`}
      submit="Remove"
      danger
      action={() => api.DELETE("/v1/bundles/{bundle}", { params: { path: { bundle } } })}
    >
      <p>A sandbox whose environment names it will start without its tools.</p>
      <UsedBy uses={({ bundles }) => Object.values(bundles).map(withTag).includes(bundle)} />
    </DialogButton>
  );
}

export function BundlesPage() {
  const bundles = useQuery({
    queryKey: ["bundles"],
    queryFn: ({ signal }) =>
      allPages(
        (query) => api.GET("/v1/bundles", { params: { query }, signal: promptly(signal) }),
        (page) => page.bundles,
      ),
    refetchInterval: SLOW_POLL_MS,
  });
  return (
    <>
      <PageHeader title="Bundles">
        <DialogButton primary label="Push" title="Push a bundle" submit="Push" action={push}>
          <Field label="Name" name="name" required help="NAME or NAME:TAG" />
          <Field label="Archive" name="archive" type="file" required help="A tar of its files" />
        </DialogButton>
      </PageHeader>
      <Loaded query={bundles}>
        {(rows) => (
          <Table
            label="Bundles"
            rows={rows}
            keyOf={(row) => `${row.store} ${referenceTo(row)}`}
            columns={[
              { title: "Name", cell: ({ name }) => name },
              { title: "Tag", cell: ({ tag }) => tag ?? "–" },
              {
                title: "Digest",
                cell: ({ digest }) => <code title={digest}>{shortDigest(digest)}</code>,
              },
              { title: "Size", cell: ({ size }) => formatBytes(size) },
              { title: "Signed by", cell: ({ signers }) => counted(signers.length, "key") },
              {
                title: "Store",
                cell: ({ store }) => (store ? `cached from ${store}` : "this one"),
              },
              { title: "Created", cell: ({ created }) => <RelativeTime of={created} /> },
            ]}
            actions={(row) => !row.store && <Remove bundle={referenceTo(row)} />}
            empty={<Empty title="No bundles yet." command="carrel bundle push FOLDER" />}
          />
        )}
      </Loaded>
    </>
  );
}
