import createClient, { type Client } from "openapi-fetch";

import type { components, paths } from "../../../api/carrel-api.js";

type Schemas = components["schemas"];
export type Notice = Schemas["Notice"];
export type Result = Schemas["Result"];
export type CellResult = Schemas["CellResult"];
export type Carrel = Client<paths>;

const COMMAND_TIMEOUT_MS = 120_000;

export function connect(url: string, token: string): Carrel {
  return createClient<paths>({ baseUrl: url, headers: { authorization: `Bearer ${token}` } });
}

function unwrap<T>({ data, error }: { data?: T; error?: Partial<Schemas["Error"]> }): T {
  if (data !== undefined) return data;
  // A proxy in front of Carrel may answer in a shape of its own.
  const detail = error?.error;
  throw new Error(detail ? `${detail.code}: ${detail.message}` : "Carrel could not be reached");
}

/** One chat's sandbox, and the notices about it. */
export class Conversation {
  private constructor(
    private readonly carrel: Carrel,
    private readonly path: { id: string },
  ) {}

  /** Cheap enough for every turn: it is idempotent, and starts no sandbox. */
  static async open(carrel: Carrel, id: string): Promise<Conversation> {
    unwrap(await carrel.PUT("/v1/conversations/{id}", { params: { path: { id } } }));
    return new Conversation(carrel, { id });
  }

  /** Aborting ends the command and all that it started. */
  async run(command: string, signal: AbortSignal): Promise<Result> {
    const reply = await this.carrel.POST("/v1/conversations/{id}/exec", {
      params: { path: this.path },
      body: { command, timeout_ms: COMMAND_TIMEOUT_MS },
      signal,
    });
    // The route's other answer, a stream, comes only to those who ask for it.
    return unwrap(reply) as Result;
  }

  /** Variables carry over from the chat's earlier cells. Aborting interrupts the cell. */
  async runCode(code: string, signal: AbortSignal): Promise<CellResult> {
    const reply = await this.carrel.POST("/v1/conversations/{id}/code", {
      params: { path: this.path },
      body: { code, timeout_ms: COMMAND_TIMEOUT_MS },
      signal,
    });
    return unwrap(reply) as CellResult;
  }

  async upload(name: string, bytes: Buffer): Promise<void> {
    const reply = await this.carrel.PUT("/v1/conversations/{id}/files", {
      params: { path: this.path, query: { path: name } },
      headers: { "content-type": "application/octet-stream" },
      body: "",
      bodySerializer: () => bytes,
    });
    if (!reply.response.ok) unwrap(reply);
  }

  /** Reading consumes nothing: a notice comes back until it is acknowledged. */
  async pending(audience: Notice["audience"]): Promise<Notice[]> {
    const reply = await this.carrel.GET("/v1/conversations/{id}/notices", {
      params: { path: this.path, query: { audience } },
    });
    return unwrap(reply).notices;
  }

  /** Never throws, since the worst that follows a failure is a notice told twice. */
  async acknowledge(notices: Notice[]): Promise<void> {
    if (notices.length === 0) return;
    try {
      unwrap(
        await this.carrel.POST("/v1/conversations/{id}/notices/ack", {
          params: { path: this.path },
          body: { ids: notices.map(({ id }) => id) },
        }),
      );
    } catch (error) {
      console.error("notices were not acknowledged:", error);
    }
  }
}
