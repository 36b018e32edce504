import createClient from "openapi-fetch";

import { parseExactly } from "../lib/exactJson";
import type { paths } from "../../../api/carrel-api";
import { currentToken, setCredential } from "./credential";
import { noteServerDate } from "./serverClock";
import type { ErrorDetail } from "./types";

const POLL_TIMEOUT_MS = 8000;

export class ApiError extends Error {
  readonly code: string;
  readonly hint: string;

  constructor({ code, message, hint }: Omit<ErrorDetail, "retryable">) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

export const hasCode = (error: unknown, code: string) =>
  error instanceof ApiError && error.code === code;

const unreachable = (message: string) =>
  new ApiError({
    code: "unreachable",
    message,
    hint: "if you asked for a change, check whether it was made before you try again",
  });

async function errorOf(response: Response) {
  const body = (await response.json().catch(() => null)) as { error?: ErrorDetail } | null;
  return body?.error?.code
    ? new ApiError(body.error)
    : unreachable(`something other than the daemon answered, with status ${response.status}`);
}

async function send(request: Request) {
  const token = request.headers.has("Authorization") ? undefined : currentToken();
  if (token) request.headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(request).catch(() => {
    throw unreachable("the daemon did not answer");
  });
  noteServerDate(response.headers.get("Date"));
  if (response.status === 401 && token && token === currentToken())
    setCredential({ state: "signed-out", why: "Your session has expired or was revoked." });
  if (!response.ok) throw await errorOf(response);
  return response;
}

/** Every call that fails throws an ApiError. */
export const api = createClient<paths>({ fetch: send, credentials: "omit", cache: "no-store" });

/** Some routes' types also have a string, for the stream that only `Accept` brings about. */
export async function dataOf<Data>(call: Promise<{ data?: Data }>) {
  return (await call).data as Exclude<Data, string>;
}

/** For answers that quote a tool's arguments or result. The call must have `parseAs: "text"`. */
export const exactDataOf = async <Data>(call: Promise<{ data?: string }>) =>
  parseExactly<Data>((await call).data!);

/** Options that ask for server-sent events. */
export const AS_STREAM = { headers: { Accept: "text/event-stream" }, parseAs: "stream" } as const;

/** For polls: one that hung would leave old data on the page as if it were live. */
export const promptly = (signal: AbortSignal) =>
  AbortSignal.any([signal, AbortSignal.timeout(POLL_TIMEOUT_MS)]);

/** Options that send a body as it is. OpenAPI's types call bytes a string. */
export const rawBody = (body: Blob | string, type = "application/octet-stream") => ({
  body: body as string,
  bodySerializer: () => body,
  headers: { "Content-Type": type },
});
