import { useMutation } from "@tanstack/react-query";
import { useRef, useState } from "react";

import type { Address } from "../api/address";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { FormDialog } from "../ui/FormDialog";
import { childOf, listFolder, upload } from "./transfer";

interface Props {
  address: Address;
  folder: string;
  onUploaded: () => void;
}

export function UploadButton({ address, folder, onUploaded }: Props) {
  const picker = useRef<HTMLInputElement>(null);
  const [clash, setClash] = useState<{ files: File[]; taken: string[] }>();

  async function uploadAll(files: File[]) {
    try {
      for (const file of files) await upload(address, childOf(folder, file.name), file);
    } finally {
      onUploaded();
    }
  }

  const begin = useMutation({
    mutationFn: async (files: File[]) => {
      const present = new Set((await listFolder(address, folder)).entries.map(({ name }) => name));
      const taken = files.map(({ name }) => name).filter((name) => present.has(name));
      if (taken.length > 0) setClash({ files, taken });
      else await uploadAll(files);
    },
  });

  return (
    <>
      <button
        className="primary"
        disabled={begin.isPending}
        onClick={() => picker.current?.click()}
      >
        {begin.isPending ? "Uploading…" : "Upload"}
      </button>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          begin.mutate([...(target.files ?? [])]);
          target.value = "";
        }}
      />
      <ErrorNote error={begin.error} />
      {clash && (
        <FormDialog
          title="Replace what is there?"
          submit="Replace"
          danger
          action={() => uploadAll(clash.files)}
          onClose={() => setClash(undefined)}
        >
          <p>These exist already, and there is no undo:</p>
          {clash.taken.map((name) => (
            <Exact key={name}>{name}</Exact>
          ))}
        </FormDialog>
      )}
    </>
  );
}
