import { type Address, paramsOf } from "../api/address";
import { api, dataOf, rawBody } from "../api/client";
import { readStart } from "../api/streams";
import { nameOf } from "./paths";

const FILES = "/v1/conversations/{id}/files";
const REVOKE_AFTER_MS = 10_000;

/** The path comes from the page's address, so all that would end a parameter is encoded here. */
const at = (address: Address, path: string) => ({
  params: paramsOf(address, { path }),
  querySerializer: () =>
    `path=${encodeURIComponent(path).replaceAll("%25", "%")}` +
    (address.tenant ? `&tenant=${encodeURIComponent(address.tenant)}` : ""),
});

export const listFolder = (address: Address, path: string, signal?: AbortSignal) =>
  dataOf(api.GET("/v1/conversations/{id}/folder", { ...at(address, path), signal }));

export const upload = (address: Address, path: string, file: File) =>
  api.PUT(FILES, { ...at(address, path), ...rawBody(file) });

export async function download(address: Address, path: string) {
  // An empty answer has no data.
  const { data = "" } = await api.GET(FILES, { ...at(address, path), parseAs: "blob" });
  // A blob's URL has the console's origin, so its type must be one that no browser runs.
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: nameOf(path) }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_AFTER_MS);
}

/** Reads no more than `limit` bytes, whatever size the folder's listing gave. */
export async function readHead(address: Address, path: string, limit: number, signal: AbortSignal) {
  const body = await dataOf(api.GET(FILES, { ...at(address, path), parseAs: "stream", signal }));
  return readStart(body, limit);
}
