import { useMutation } from "@tanstack/react-query";
import { useRef } from "react";

import type { Address } from "../api/address";
import { ErrorNote } from "../ui/ErrorNote";
import { Exact } from "../ui/Exact";
import { Checkbox } from "../ui/Field";
import { openDialog } from "../ui/FormDialog";
import { listFolder } from "./transfer";
import { uploadAll } from "./uploads";

export function UploadButton({ address, folder }: { address: Address; folder: string }) {
  const picker = useRef<HTMLInputElement>(null);
  const begin = useMutation({
    mutationFn: async (files: File[]) => {
      const present = new Set((await listFolder(address, folder)).entries.map(({ name }) => name));
      const taken = files.filter(({ name }) => present.has(name));
      if (taken.length === 0) return void uploadAll(address, folder, files);
      openDialog("Replace files", {
        title: "Replace what is there?",
        submit: "Upload",
        action: (form) => {
          const chosen = form.has("skip") ? files.filter((file) => !taken.includes(file)) : files;
          return Promise.resolve(void uploadAll(address, folder, chosen));
        },
        children: (
          <>
            <p>These exist already, and there is no undo:</p>
            {taken.map(({ name }) => (
              <Exact key={name}>{name}</Exact>
            ))}
            <Checkbox label="Skip them, and upload only the others" name="skip" />
          </>
        ),
      });
    },
  });

  return (
    <>
      <button
        className="primary"
        disabled={begin.isPending}
        onClick={() => picker.current?.click()}
      >
        Upload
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
    </>
  );
}
