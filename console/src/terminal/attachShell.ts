import type { Terminal } from "@xterm/xterm";

import { type Address, paramsOf } from "../api/address";
import { api } from "../api/client";
import { currentToken } from "../api/credential";
import type { ErrorDetail } from "../api/types";
import { pacedWriter } from "./pacedWriter";

// The daemon takes messages of up to 1 MiB, and a paste can be larger.
const LARGEST_MESSAGE = 2 ** 16;

export interface Ending {
  why: string;
  /** Only this view has ended, as far as the page knows. */
  mayRunOn: boolean;
}

export interface ShellListener {
  onAttached: (job: string) => void;
  onNotice: (text: string) => void;
  onEnd: (ending: Ending) => void;
}

type Message =
  | { type: "attached" | "replaced"; job: string }
  | { type: "notice"; text: string }
  | { type: "result"; exit_code: number }
  | { type: "error"; error: ErrorDetail };

function urlOf({ id, tenant }: Address, job: string | undefined, { rows, cols }: Terminal) {
  const query = new URLSearchParams({ rows: String(rows), columns: String(cols) });
  query.set(job ? "job" : "keep", job ?? "true");
  if (tenant) query.set("tenant", tenant);
  const origin = location.origin.replace(/^http/, "ws");
  return `${origin}/v1/conversations/${encodeURIComponent(id)}/terminal?${query}`;
}

/** A browser hides why a WebSocket was refused, so the same route is asked in plain HTTP. */
async function reasonForRefusal(address: Address) {
  const reason = await api
    .GET("/v1/conversations/{id}/terminal", { params: paramsOf(address) })
    .then(
      () => "",
      (error: Error) => error.message,
    );
  return reason.includes("WebSocket")
    ? "the daemon answers, but no WebSocket reaches it. A proxy in between must pass the header Upgrade on"
    : reason;
}

/** Attaches to the job, or starts a shell as a new one. Returns a function that detaches. */
export function attachShell(
  terminal: Terminal,
  address: Address,
  job: string | undefined,
  listener: ShellListener,
) {
  const socket = new WebSocket(urlOf(address, job, terminal), [
    "carrel",
    `bearer.${currentToken()}`,
  ]);
  socket.binaryType = "arraybuffer";
  let ending: Ending | undefined;
  let detached = false;
  const draw = pacedWriter(terminal, () =>
    listener.onNotice("Some output was skipped, since it came faster than this page can draw."),
  );
  const early: (string | Uint8Array<ArrayBuffer>)[] = [];

  function send(message: (typeof early)[number]) {
    if (socket.readyState === WebSocket.CONNECTING) early.push(message);
    else if (socket.readyState === WebSocket.OPEN) socket.send(message);
  }

  function sendKeys(bytes: Uint8Array<ArrayBuffer>) {
    for (let at = 0; at < bytes.length; at += LARGEST_MESSAGE)
      send(bytes.subarray(at, at + LARGEST_MESSAGE));
  }

  function read(message: Message) {
    if (message.type === "notice") listener.onNotice(message.text);
    if (message.type === "attached") listener.onAttached(message.job);
    if (message.type === "replaced")
      ending = { why: "Another window has attached to this terminal.", mayRunOn: true };
    if (message.type === "result")
      ending = { why: `The shell ended with status ${message.exit_code}.`, mayRunOn: false };
    if (message.type === "error")
      ending = { why: `No terminal: ${message.error.message}.`, mayRunOn: false };
  }

  socket.onopen = () => {
    ending = { why: "The connection was lost.", mayRunOn: true };
    early.splice(0).forEach(send);
  };
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) =>
    typeof data === "string" ? read(JSON.parse(data) as Message) : draw(new Uint8Array(data));
  socket.onclose = async () => {
    ending ??= {
      why: `The terminal could not be opened: ${await reasonForRefusal(address)}.`,
      mayRunOn: true,
    };
    if (!detached) listener.onEnd(ending);
  };
  terminal.onData((keys) => sendKeys(new TextEncoder().encode(keys)));
  terminal.onBinary((keys) => sendKeys(Uint8Array.from(keys, (key) => key.charCodeAt(0))));
  terminal.onResize(({ rows, cols }) =>
    send(JSON.stringify({ type: "resize", rows, columns: cols })),
  );

  return () => {
    detached = true;
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
}
