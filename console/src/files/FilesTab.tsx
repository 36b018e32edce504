import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";

import type { Address } from "../api/address";
import { ON_REQUEST } from "../api/queryClient";
import { WakeGate } from "../conversation/WakeGate";
import { formatBytes } from "../lib/format";
import { goTo, useHrefWith, useRoute } from "../lib/route";
import { Empty } from "../ui/Empty";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { Refresh } from "../ui/Refresh";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { Breadcrumbs } from "./Breadcrumbs";
import { FilePreview } from "./FilePreview";
import { childOf, readable } from "./paths";
import { download, listFolder } from "./transfer";
import { UploadButton } from "./UploadButton";

const ROWS_PER_STEP = 500;

type FolderEntry = Awaited<ReturnType<typeof listFolder>>["entries"][number];

interface Place {
  path: string;
  isFile: boolean;
}

interface Props {
  address: Address;
  path: string;
  onOpen: (place: Place) => void;
}

export function FilesTab({ address }: { address: Address }) {
  const { folder: inFolder = "/workspace", file } = useRoute().params;
  const hrefWith = useHrefWith();
  const [path, isFile] = [file ?? inFolder, file !== undefined];
  const setPlace = (place: Place) =>
    goTo(
      hrefWith({
        folder: undefined,
        file: undefined,
        [place.isFile ? "file" : "folder"]: place.path,
      }),
    );
  return (
    <WakeGate address={address} purpose="list its files">
      <Breadcrumbs path={path} onOpen={(folder) => setPlace({ path: folder, isFile: false })} />
      {isFile ? (
        <FilePreview key={path} address={address} path={path} />
      ) : (
        <Folder key={path} address={address} path={path} onOpen={setPlace} />
      )}
    </WakeGate>
  );
}

const foldersFirst = (a: FolderEntry, b: FolderEntry) =>
  Number(b.type === "folder") - Number(a.type === "folder") || a.name.localeCompare(b.name);

function Folder({ address, path, onOpen }: Props) {
  const [room, setRoom] = useState(ROWS_PER_STEP);
  const listing = useQuery({
    ...ON_REQUEST,
    queryKey: ["folder", address, path],
    queryFn: async ({ signal }) =>
      (await listFolder(address, path, signal)).entries
        .map((entry) => ({ ...entry, name: readable(entry.encoded_name) }))
        .toSorted(foldersFirst),
  });
  const save = useMutation({
    mutationFn: (encodedName: string) => download(address, childOf(path, encodedName)),
  });

  const open = ({ encoded_name, type }: FolderEntry) =>
    onOpen({ path: childOf(path, encoded_name), isFile: type !== "folder" });

  const nameCell = (entry: FolderEntry) =>
    entry.type === "other" ? (
      <Exact>{entry.name}</Exact>
    ) : (
      <button className="link" onClick={() => open(entry)}>
        <Exact>{entry.type === "folder" ? `${entry.name}/` : entry.name}</Exact>
      </button>
    );

  return (
    <>
      <div className="row end">
        <Refresh query={listing} />
        <UploadButton address={address} folder={path} />
      </div>
      <ErrorNote error={save.error} />
      <Loaded query={listing}>
        {(entries) => (
          <>
            <Table
              label="Files"
              rows={entries.slice(0, room)}
              keyOf={({ encoded_name }) => encoded_name}
              columns={[
                { title: "Name", prose: true, cell: nameCell },
                {
                  title: "Size",
                  cell: ({ type, size }) => (type === "file" ? formatBytes(size) : type),
                },
                { title: "Modified", cell: ({ modified }) => <RelativeTime of={modified} /> },
              ]}
              actions={({ name, encoded_name, type }) =>
                type === "file" && (
                  <button
                    aria-label={`Download ${name}`}
                    disabled={save.isPending}
                    onClick={() => save.mutate(encoded_name)}
                  >
                    Download
                  </button>
                )
              }
              empty={<Empty title="This folder is empty." />}
            />
            {entries.length > room && (
              <button onClick={() => setRoom(room + ROWS_PER_STEP)}>
                Show more ({room} of {entries.length} shown)
              </button>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
