import { chartsIn, textOf } from "./cells.js";
import type { Conversation, Notice } from "./conversation.js";
import {
  ask,
  type Message,
  type Model,
  type Picture,
  type ToolResult,
  type ToolUse,
} from "./model.js";

const MAX_MODEL_CALLS = 25;
const MAX_STREAM_CHARACTERS = 16_000;

export interface Turn {
  conversation: Conversation;
  model: Model;
  /** Grows by this turn's messages, if the turn succeeds. */
  history: Message[];
  prompt: string;
  /** Grows by the plots of this turn's cells. */
  charts: string[];
  signal: AbortSignal;
}

/** Lets the model run commands until it has an answer, and returns that. */
export async function runTurn(turn: Turn): Promise<string> {
  const { conversation, model, history, prompt, signal } = turn;
  // Only `shown` gets notices. In the history, "your files are gone" would outlive its truth.
  const shown = [...history];
  const kept: Message[] = [];
  const told: Notice[] = [];
  let input: Message["content"] = [{ type: "text", text: prompt }];

  for (let calls = 0; calls < MAX_MODEL_CALLS; calls++) {
    // Asked before every call, because files can also be lost between two commands.
    const pending = await conversation.pending("model");
    const news = pending.filter(({ id }) => !told.some((notice) => notice.id === id));
    told.push(...news);
    kept.push({ role: "user", content: input });
    // The API wants tool results first in their message.
    shown.push({ role: "user", content: [...input, ...news.map(asText)] });

    const reply = await ask(model, shown, signal);
    if (reply.stop_reason !== "tool_use") {
      // A reply cut off at its token limit may end in half a tool call.
      const texts = reply.content.filter((block) => block.type === "text");
      history.push(...kept);
      if (texts.length > 0) history.push({ role: "assistant", content: texts });
      // Not sooner: a turn that fails is forgotten, and with it what the model was told.
      await conversation.acknowledge(told);
      return texts.map(({ text }) => text).join("\n");
    }

    kept.push({ role: "assistant", content: reply.content });
    shown.push({ role: "assistant", content: reply.content });
    input = [];
    for (const block of reply.content) {
      if (block.type === "tool_use") input.push(await runTool(turn, block));
    }
  }
  throw new Error(`the model had no answer after ${MAX_MODEL_CALLS} calls`);
}

function asText({ reason, text }: Notice) {
  return { type: "text", text: `carrel: notice: ${reason}: ${text}` } as const;
}

function asPicture(data: string): Picture {
  return { type: "image", source: { type: "base64", media_type: "image/png", data } };
}

async function runTool(
  { conversation, charts, signal }: Turn,
  { id, name, input: { command, code } }: ToolUse,
): Promise<ToolResult> {
  const answer = (content: ToolResult["content"], failed: boolean): ToolResult => ({
    type: "tool_result",
    tool_use_id: id,
    content,
    is_error: failed,
  });
  if (name === "run_code" && typeof code === "string") {
    const cell = await conversation.runCode(code, signal);
    const plots = chartsIn(cell);
    charts.push(...plots);
    return answer(
      [{ type: "text", text: clip(textOf(cell)) }, ...plots.map(asPicture)],
      cell.failed,
    );
  }
  if (name !== "bash" || typeof command !== "string") {
    return answer('The tools are bash, with a string "command", and run_code, with "code".', true);
  }
  const result = await conversation.run(command, signal);
  // The result's own notices are the user's, so they stay out of what the model reads.
  const { exit_code, timed_out, stdout, stderr } = result;
  const report = { exit_code, timed_out, stdout: clip(stdout), stderr: clip(stderr) };
  return answer(JSON.stringify(report), exit_code !== 0);
}

function clip(output: string): string {
  if (output.length <= MAX_STREAM_CHARACTERS) return output;
  return `${output.slice(0, MAX_STREAM_CHARACTERS)}\n[the rest was cut]`;
}
