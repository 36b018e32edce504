import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";

import type { Address } from "../api/address";
import { ON_REQUEST } from "../api/queryClient";
import { WakeGate } from "../conversation/WakeGate";
import { formatBytes, formatClock } from "../lib/format";
import { Empty } from "../ui/Empty";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { Loaded } from "../ui/Loaded";
import { RelativeTime } from "../ui/RelativeTime";
import { Table } from "../ui/Table";
import { Breadcrumbs } from "./Breadcrumbs";
import { FilePreview } from "./FilePreview";
import { childOf, download, listFolder } from "./transfer";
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
  const [{ path, isFile }, setPlace] = useState<Place>({ path: "/workspace", isFile: false });
  return (
    <div className="pane">
      <WakeGate address={address} purpose="list its files">
        <Breadcrumbs path={path} onOpen={(folder) => setPlace({ path: folder, isFile: false })} />
        {isFile ? (
          <FilePreview key={path} address={address} path={path} />
        ) : (
          <Folder key={path} address={address} path={path} onOpen={setPlace} />
        )}
      </WakeGate>
    </div>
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
      (await listFolder(address, path, signal)).entries.toSorted(foldersFirst),
  });
  const save = useMutation({
    mutationFn: (name: string) => download(address, childOf(path, name)),
  });

  const open = ({ name, type }: FolderEntry) =>
    onOpen({ path: childOf(path, name), isFile: type !== "folder" });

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
        {listing.data && <span className="muted">As of {formatClock(listing.dataUpdatedAt)}</span>}
        <button onClick={() => void listing.refetch()}>Refresh</button>
        <UploadButton address={address} folder={path} onUploaded={() => void listing.refetch()} />
      </div>
      <ErrorNote error={save.error} />
      <Loaded query={listing}>
        {(entries) => (
          <>
            <Table
              label="Files"
              rows={entries.slice(0, room)}
              keyOf={({ name }) => name}
              columns={[
                { title: "Name", cell: nameCell },
                {
                  title: "Size",
                  cell: ({ type, size }) => (type === "file" ? formatBytes(size) : type),
                },
                { title: "Modified", cell: ({ modified }) => <RelativeTime of={modified} /> },
              ]}
              actions={({ name, type }) =>
                type === "file" && (
                  <button
                    aria-label={`Download ${name}`}
                    disabled={save.isPending}
                    onClick={() => save.mutate(name)}
                  >
                    Download
                  </button>
                )
              }
              empty={<Empty title="This folder is empty." command="carrel cp FILE ID:FOLDER" />}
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
