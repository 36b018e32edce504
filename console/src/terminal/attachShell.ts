import type { Terminal } from "@xterm/xterm";

import type { Address } from "../api/address";
import { currentToken } from "../api/credential";
import type { ErrorDetail } from "../api/types";
import { pacedWriter } from "./pacedWriter";

// The daemon takes messages of up to 1 MiB, and a paste can be larger.
const LARGEST_MESSAGE = 2 ** 16;

export interface ShellListener {
  onNotice: (text: string) => void;
  onEnd: (why: string) => void;
}

type Message =
  | { type: "notice"; text: string }
  | { type: "result"; exit_code: number }
  | { type: "error"; error: ErrorDetail };

function urlOf({ id, tenant }: Address, { rows, cols }: Terminal) {
  const query = new URLSearchParams({ rows: String(rows), columns: String(cols) });
  if (tenant) query.set("tenant", tenant);
  const origin = location.origin.replace(/^http/, "ws");
  return `${origin}/v1/conversations/${encodeURIComponent(id)}/terminal?${query}`;
}

/** Starts a shell for the terminal, and returns a function that ends it. */
export function attachShell(terminal: Terminal, address: Address, listener: ShellListener) {
  const socket = new WebSocket(urlOf(address, terminal), ["carrel", `bearer.${currentToken()}`]);
  socket.binaryType = "arraybuffer";
  let ending = "The terminal could not be opened.";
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
    if (message.type === "result") ending = `The shell ended with status ${message.exit_code}.`;
    if (message.type === "error") ending = `The terminal failed: ${message.error.message}`;
  }

  socket.onopen = () => {
    ending = "The connection was lost, which ends the shell.";
    early.splice(0).forEach(send);
  };
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) =>
    typeof data === "string" ? read(JSON.parse(data) as Message) : draw(new Uint8Array(data));
  socket.onclose = () => listener.onEnd(ending);
  terminal.onData((keys) => sendKeys(new TextEncoder().encode(keys)));
  terminal.onBinary((keys) => sendKeys(Uint8Array.from(keys, (key) => key.charCodeAt(0))));
  terminal.onResize(({ rows, cols }) =>
    send(JSON.stringify({ type: "resize", rows, columns: cols })),
  );

  return () => {
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
}
