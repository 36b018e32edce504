import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";

import { Conversation, type Carrel } from "./conversation.js";
import type { Message, Model } from "./model.js";
import { runTurn } from "./turn.js";

const ROUTE = /^\/chats\/([\w-]{1,64})\/messages$/;
const MAX_BODY_BYTES = 1 << 20;
const UPLOAD = /^\/chats\/([\w-]{1,64})\/files\/(\w[\w.-]{0,99})$/;
const MAX_FILE_BYTES = 32 << 20;
const PAGE = new URL("../page.html", import.meta.url);

interface Chat {
  history: Message[];
  /** Settles when the chat's latest turn has, acknowledgements included. */
  idle: Promise<unknown>;
}

class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function chatServer(carrel: Carrel, model: Model): Server {
  const chats = new Map<string, Chat>();

  async function handle(request: IncomingMessage, response: ServerResponse, signal: AbortSignal) {
    if (request.method === "GET" && request.url === "/") {
      response.writeHead(200, { "content-type": "text/html" }).end(await readFile(PAGE));
      return;
    }
    const [, owner, name] = UPLOAD.exec(request.url ?? "") ?? [];
    if (request.method === "PUT" && owner && name) {
      const bytes = await readBody(request, MAX_FILE_BYTES);
      await (await Conversation.open(carrel, owner)).upload(name, bytes);
      await send(response, 200, { name });
      return;
    }
    const id = ROUTE.exec(request.url ?? "")?.[1];
    if (request.method !== "POST" || !id)
      throw new Refusal(404, "use POST /chats/ID/messages, or PUT /chats/ID/files/NAME");
    const prompt = await readPrompt(request);
    const chat = chats.get(id) ?? { history: [], idle: Promise.resolve() };
    chats.set(id, chat);

    // One turn at a time, or two could each deliver the same notice.
    const turn = chat.idle.then(async () => {
      const conversation = await Conversation.open(carrel, id);
      const charts: string[] = [];
      const text = await runTurn({
        conversation,
        model,
        history: chat.history,
        prompt,
        charts,
        signal,
      });
      // Read last, to include what was lost during the turn.
      const notices = await conversation.pending("user");
      const written = await send(response, 200, { text, charts, notices });
      if (written) await conversation.acknowledge(notices);
    });
    chat.idle = Promise.allSettled([turn]);
    await turn;
  }

  return createServer((request, response) => {
    const closed = new AbortController();
    response.once("close", () => closed.abort());
    handle(request, response, closed.signal).catch(async (error: unknown) => {
      if (error instanceof Refusal) {
        await send(response, error.status, { error: error.message });
      } else if (!closed.signal.aborted) {
        console.error(error);
        await send(response, 502, { error: "the turn failed" });
      }
    });
  });
}

async function readBody(request: IncomingMessage, limit: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size <= limit) chunks.push(chunk);
  }
  if (size > limit) throw new Refusal(413, `send at most ${limit} bytes`);
  return Buffer.concat(chunks);
}

async function readPrompt(request: IncomingMessage): Promise<string> {
  // A page from another site cannot send this type without permission.
  if (!request.headers["content-type"]?.startsWith("application/json")) {
    throw new Refusal(415, "send application/json");
  }
  const body = await readBody(request, MAX_BODY_BYTES);
  try {
    const { text } = JSON.parse(body.toString()) as { text?: unknown };
    if (typeof text === "string" && text.trim() !== "") return text;
  } catch {
    // Bad JSON gets the same advice as a wrong shape.
  }
  throw new Refusal(400, 'send {"text": "your message"}');
}

/** Resolves to whether the whole body was written to a connection that was still open. */
function send(response: ServerResponse, status: number, body: object): Promise<boolean> {
  return new Promise((resolve) => {
    response.once("close", () => resolve(false));
    response.writeHead(status, { "content-type": "application/json" });
    // Unlike the callback of end(), this one is told of a failure.
    response.write(`${JSON.stringify(body)}\n`, (error) => resolve(!error));
    response.end();
  });
}
