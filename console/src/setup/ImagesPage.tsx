import { useQuery } from "@tanstack/react-query";

import { api, promptly, rawBody } from "../api/client";
import { allPages } from "../api/paging";
import { SLOW_POLL_MS } from "../api/queries";
import { formatBytes, shortDigest } from "../lib/format";
import { fileIn, textIn } from "../lib/forms";
import { Empty } from "../ui/Empty";
import { Field } from "../ui/Field";
import { DialogButton, type Work } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { PageHeader } from "../ui/PageHeader";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { Builds } from "./Builds";
import { pullImage } from "./pullImage";
import { UsedBy, withTag } from "./UsedBy";

const importArchive = (form: FormData, { signal }: Work) =>
  api.PUT("/v1/images/{name}", {
    signal,
    params: { path: { name: textIn(form, "name") } },
    ...rawBody(fileIn(form, "archive")),
  });

/** An image that has no name goes by its digest. */
function Remove({ name }: { name: string }) {
  return (
    <DialogButton
      label="Remove"
      subject={name}
      title={`Remove the image ${name}?`}
      submit="Remove"
      danger
      action={() => api.DELETE("/v1/images/{name}", { params: { path: { name } } })}
    >
      <p>
        Its files go too, if nothing uses them. An environment that names it can then start no new
        conversation.
      </p>
      <UsedBy
        uses={({ image }) => withTag(image) === withTag(name) || image.endsWith(`@${name}`)}
      />
    </DialogButton>
  );
}

export function ImagesPage() {
  const images = useQuery({
    queryKey: ["images"],
    queryFn: ({ signal }) =>
      allPages(
        (query) => api.GET("/v1/images", { params: { query }, signal: promptly(signal) }),
        (page) => page.images,
      ),
    refetchInterval: SLOW_POLL_MS,
  });
  return (
    <>
      <PageHeader title="Images">
        <DialogButton
          label="Import"
          title="Import an image"
          submit="Import"
          action={importArchive}
          cancellable
        >
          <Field label="Name" name="name" required help="An image that has it now loses it." />
          <Field label="Archive" name="archive" type="file" required />
        </DialogButton>
        <DialogButton
          primary
          label="Pull"
          title="Pull an image"
          submit="Pull"
          action={pullImage}
          cancellable
        >
          <Field label="Reference" name="reference" placeholder="python:3.13-slim" required />
          <Field label="User name" name="username" help="Only if the registry wants one." />
          <Field label="Password" name="password" type="password" />
        </DialogButton>
      </PageHeader>
      <Loaded query={images}>
        {(rows) => (
          <Table
            label="Images"
            rows={rows}
            keyOf={({ name, digest }) => `${name}@${digest}`}
            columns={[
              { title: "Name", cell: ({ name }) => name ?? "(no name)" },
              {
                title: "Digest",
                cell: ({ digest }) =>
                  digest ? <code title={digest}>{shortDigest(digest)}</code> : "built in",
              },
              { title: "Size", cell: ({ digest, size }) => (digest ? formatBytes(size) : "–") },
              { title: "Created", cell: ({ created }) => <RelativeTime of={created} /> },
            ]}
            actions={({ name, digest }) => digest && <Remove name={name ?? digest} />}
          />
        )}
      </Loaded>
      {images.data?.every(({ digest }) => !digest) && (
        <Empty title="No image is stored yet." command="carrel image pull python:3.13-slim" />
      )}
      <Builds />
    </>
  );
}
