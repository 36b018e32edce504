import { type Address, paramsOf } from "../api/address";
import { api, AS_STREAM, dataOf } from "../api/client";

// A turn goes on without its caller and the timeline shows it, so the stream is dropped as soon as
// its headers say that the turn began.
const letGo = async (stream: Promise<ReadableStream | null>) => (await stream)?.cancel();

export const startTurn = (
  address: Address,
  body: { prompt: string; harness?: string; interactive: boolean },
) =>
  letGo(
    dataOf(
      api.POST("/v1/conversations/{id}/turns", { params: paramsOf(address), body, ...AS_STREAM }),
    ),
  );

export const answerCall = (
  address: Address,
  call: string,
  body: { result: unknown; is_error: boolean; interactive: boolean },
) =>
  letGo(
    dataOf(
      api.POST("/v1/conversations/{id}/calls/{call}/result", {
        params: paramsOf(address, {}, { call }),
        body,
        ...AS_STREAM,
      }),
    ),
  );

export const cancelTurn = (address: Address, turn: string) =>
  api.POST("/v1/conversations/{id}/turns/{turn}/cancel", {
    params: paramsOf(address, {}, { turn }),
  });
