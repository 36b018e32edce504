// OpenAI's Chat Completions API. Other servers speak it too, so some rules go by the model's name.
import { list, pieces, textOf, wholeText } from "./content.mjs";
import {
  errors,
  functionRefusals,
  invalid,
  isGptFrom,
  missing,
  modelRefusals,
  unsupported,
} from "./openai.mjs";

const FINISH_REASONS = { refusal: "content_filter", output_limit: "length" };

function* reasoningRefusals(body, model) {
  if ((isGptFrom(model, 5) || /^o\d/.test(model)) && "max_tokens" in body) {
    yield unsupported("max_tokens", " Use 'max_completion_tokens' instead.");
  }
  // From gpt-5.6 on, a request that names no effort gets some.
  const effort = body.reasoning_effort ?? (isGptFrom(model, 5, 6) ? "medium" : "none");
  if (isGptFrom(model, 5, 4) && effort !== "none" && list(body.tools).length > 0) {
    yield invalid(
      "reasoning_effort",
      `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions. ` +
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    );
  }
}

function* historyRefusals(messages) {
  let open = [];
  for (const message of [...messages, {}]) {
    if (message.role === "tool") {
      if (!open.includes(message.tool_call_id)) {
        yield invalid(
          "messages",
          "A message with role 'tool' must respond to one with 'tool_calls'.",
        );
      }
      open = open.filter((id) => id !== message.tool_call_id);
      continue;
    }
    if (open.length > 0) {
      yield invalid(
        "messages",
        `The following tool_call_ids did not have response messages: ${open}`,
      );
    }
    open = list(message.tool_calls).map(({ id }) => id);
  }
}

function* refusals({ body, model }) {
  yield* modelRefusals(model);
  if (list(body.messages).length === 0) yield missing("messages");
  if (body.stream_options && !body.stream) {
    yield invalid("stream_options", "'stream_options' is only allowed when 'stream' is enabled.");
  }
  yield* reasoningRefusals(body, model);
  if (list(body.tools).length > 128) {
    yield invalid("tools", "Invalid 'tools': array too long.", "array_above_max_length");
  }
  for (const [index, tool] of list(body.tools).entries()) {
    if (tool.type === "function")
      yield* functionRefusals(`tools[${index}].function`, tool.function);
  }
  yield* historyRefusals(body.messages);
}

export const chat = {
  name: "chat",
  tools: (body) => list(body.tools).map((tool) => ({ name: tool.function?.name ?? tool.type })),
  results: (body) =>
    list(body.messages)
      .filter((message) => message.role === "tool")
      .map((message) => textOf(message.content)),
  wantsJson: (body) => Boolean(body.response_format?.type?.startsWith("json")),
  whole(answer) {
    const { id, model, think, calls, usage } = answer;
    const message = {
      role: "assistant",
      content: answer.text === undefined ? null : wholeText(answer),
    };
    if (think) message.reasoning_content = think;
    for (const call of calls) {
      const target = { name: call.name, arguments: JSON.stringify(call.arguments) };
      (message.tool_calls ??= []).push({
        id: `call_${call.id}`,
        type: "function",
        function: target,
      });
    }
    return {
      id: `chatcmpl-${id}`,
      object: "chat.completion",
      created: 0,
      model,
      choices: [
        {
          index: 0,
          message,
          finish_reason:
            FINISH_REASONS[answer.ending] ?? (calls.length > 0 ? "tool_calls" : "stop"),
        },
      ],
      usage: {
        prompt_tokens: usage.input,
        completion_tokens: usage.output,
        total_tokens: usage.input + usage.output,
      },
    };
  },
  async *stream(answer, body) {
    const { choices, usage, ...head } = { ...this.whole(answer), object: "chat.completion.chunk" };
    const chunk = (delta, finish_reason = null) => ({
      ...head,
      choices: [{ index: 0, delta, finish_reason }],
    });
    yield chunk({ role: "assistant" });
    if (answer.think) yield chunk({ reasoning_content: answer.think });
    for await (const content of pieces(answer)) yield chunk({ content });
    for (const [index, call] of list(choices[0].message.tool_calls).entries()) {
      yield chunk({ tool_calls: [{ index, ...call }] });
    }
    yield chunk({}, choices[0].finish_reason);
    // As with the real API, a stream carries usage only on request.
    if (body.stream_options?.include_usage) yield { ...head, choices: [], usage };
    yield "[DONE]";
  },
  opening: (body) => body.messages?.find(({ role }) => role === "user"),
  isContent: ({ choices }) => choices[0].delta.role === undefined,
  eventsBeforeContent: 1,
  errorEvents: ({ body }) => [body],
  refusals,
  ...errors,
};
