import { useMutation, useQuery } from "@tanstack/react-query";

import type { Address } from "../api/address";
import { ON_REQUEST } from "../api/queryClient";
import { formatBytes } from "../lib/format";
import { Empty } from "../ui/Empty";
import { ErrorNote } from "../ui/ErrorNote";
import { Loaded } from "../ui/Loaded";
import { Refresh } from "../ui/Refresh";
import { nameOf } from "./paths";
import { download, readHead } from "./transfer";

const MOST_TEXT = 2 ** 18;
const LARGEST_PICTURE = 2 ** 23;
// Not SVG, which can hold scripts, and so is shown as text.
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;

type Preview = { picture: string } | { text: string; whole: boolean } | { excuse: string };

const dataUrlOf = (blob: Blob) =>
  new Promise<string>((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.readAsDataURL(blob);
  });

async function previewOf(address: Address, path: string, signal: AbortSignal): Promise<Preview> {
  const format = PICTURE.exec(path)?.[1]?.toLowerCase().replace("jpg", "jpeg");
  const { head, whole } = await readHead(
    address,
    path,
    format ? LARGEST_PICTURE : MOST_TEXT,
    signal,
  );
  if (head.size === 0) return { excuse: "This file is empty." };
  if (format && !whole) return { excuse: "This picture is too large to show." };
  if (format) return { picture: await dataUrlOf(new Blob([head], { type: `image/${format}` })) };
  const text = await head.text();
  return text.includes("\0") ? { excuse: "This file is not text." } : { text, whole };
}

export function FilePreview({ address, path }: { address: Address; path: string }) {
  const query = useQuery({
    ...ON_REQUEST,
    queryKey: ["file", address, path],
    queryFn: ({ signal }) => previewOf(address, path, signal),
  });
  const save = useMutation({ mutationFn: () => download(address, path) });
  return (
    <>
      <div className="row end">
        <Refresh query={query} />
        <button disabled={save.isPending} onClick={() => save.mutate()}>
          Download
        </button>
      </div>
      <ErrorNote error={save.error} />
      <Loaded query={query}>
        {(preview) => {
          if ("excuse" in preview) return <Empty title={preview.excuse} />;
          if ("picture" in preview)
            return <img className="picture" src={preview.picture} alt={nameOf(path)} />;
          return (
            <>
              {!preview.whole && (
                <p className="note info">Only the first {formatBytes(MOST_TEXT)} are shown.</p>
              )}
              <pre className="card">{preview.text}</pre>
            </>
          );
        }}
      </Loaded>
    </>
  );
}
