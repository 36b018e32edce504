import { type Address, paramsOf } from "../api/address";
import { api, dataOf, rawBody } from "../api/client";

const FILES = "/v1/conversations/{id}/files";
const REVOKE_AFTER_MS = 10_000;

export const childOf = (folder: string, name: string) => `${folder.replace(/\/$/, "")}/${name}`;
export const nameOf = (path: string) => path.slice(path.lastIndexOf("/") + 1);

export const listFolder = (address: Address, path: string, signal?: AbortSignal) =>
  dataOf(api.GET("/v1/conversations/{id}/folder", { params: paramsOf(address, { path }), signal }));

export const upload = (address: Address, path: string, file: File) =>
  api.PUT(FILES, { params: paramsOf(address, { path }), ...rawBody(file) });

export async function download(address: Address, path: string) {
  const params = paramsOf(address, { path });
  const bytes = await dataOf(api.GET(FILES, { params, parseAs: "blob" }));
  // A blob's URL has the console's origin, so its type must be one that no browser runs.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: nameOf(path) }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_AFTER_MS);
}

/** Reads no more than `limit` bytes, whatever size the folder's listing gave. */
export async function readHead(address: Address, path: string, limit: number, signal: AbortSignal) {
  const params = paramsOf(address, { path });
  const stream = await dataOf(api.GET(FILES, { params, parseAs: "stream", signal }));
  const reader = stream?.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  let size = 0;
  while (reader && size <= limit) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
    size += value.length;
  }
  await reader?.cancel();
  return { head: new Blob(chunks).slice(0, limit), whole: size <= limit };
}
