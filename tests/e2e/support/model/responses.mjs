// OpenAI's Responses API.
import { list, pieces, textOf, wholeText } from "./content.mjs";
import { errors, functionRefusals, invalid, missing, modelRefusals } from "./openai.mjs";

const INCOMPLETE_REASONS = { refusal: "content_filter", output_limit: "max_output_tokens" };

function* refusals({ body, model }) {
  yield* modelRefusals(model);
  for (const field of ["messages", "max_tokens", "max_completion_tokens", "reasoning_effort"]) {
    if (field in body) yield invalid(field, `Unknown parameter: '${field}'.`, "unknown_parameter");
  }
  if (body.input === undefined) yield missing("input");
  for (const [index, tool] of list(body.tools).entries()) {
    if (tool.type === "function") yield* functionRefusals(`tools[${index}]`, tool);
    for (const [inner, member] of list(tool.tools).entries()) {
      yield* functionRefusals(`tools[${index}].tools[${inner}]`, member);
    }
  }
  const ids = (type) =>
    list(body.input).flatMap((item) => (item.type === type ? [item.call_id] : []));
  const [calls, results] = [ids("function_call"), ids("function_call_output")];
  const open = calls.find((id) => !results.includes(id));
  if (open) yield invalid("input", `No tool output found for function call ${open}.`);
  const stray = results.find((id) => !calls.includes(id));
  if (stray && !body.previous_response_id) {
    yield invalid("input", `No tool call found for function call output with call_id ${stray}.`);
  }
}

export const responses = {
  name: "responses",
  namedEvents: true,
  tools: (body) =>
    [body, ...list(body.input).filter((item) => item.type === "additional_tools")]
      .flatMap((holder) => list(holder.tools))
      .flatMap((tool) =>
        tool.type === "namespace"
          ? list(tool.tools).map(({ name }) => ({ name, namespace: tool.name }))
          : [{ name: tool.name ?? tool.type }],
      ),
  results: (body) =>
    list(body.input)
      .filter((item) => item.type?.endsWith("_call_output"))
      .map((item) => textOf(item.output)),
  wantsJson: (body) => Boolean(body.text?.format?.type?.startsWith("json")),
  whole(answer) {
    const { id, model, think, calls, usage } = answer;
    const summary = [{ type: "summary_text", text: think }];
    const output = think ? [{ type: "reasoning", id: `rs_${id}`, summary }] : [];
    for (const call of calls) {
      output.push({
        type: call.input ? "custom_tool_call" : "function_call",
        ...call,
        id: `fc_${call.id}`,
        call_id: `call_${call.id}`,
        status: "completed",
        arguments: JSON.stringify(call.arguments),
      });
    }
    if (answer.text !== undefined) {
      output.push({
        type: "message",
        id: `msg_${id}`,
        role: "assistant",
        status: "completed",
        content: [{ type: "output_text", text: wholeText(answer), annotations: [] }],
      });
    }
    const reason = INCOMPLETE_REASONS[answer.ending];
    return {
      id: `resp_${id}`,
      object: "response",
      created_at: 0,
      status: reason ? "incomplete" : "completed",
      error: null,
      incomplete_details: reason ? { reason } : null,
      model,
      output,
      usage: {
        input_tokens: usage.input,
        input_tokens_details: { cached_tokens: 0 },
        output_tokens: usage.output,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: usage.input + usage.output,
      },
    };
  },
  async *stream(answer) {
    const response = this.whole(answer);
    yield {
      type: "response.created",
      response: {
        ...response,
        status: "in_progress",
        incomplete_details: null,
        output: [],
        usage: null,
      },
    };
    for (const [output_index, item] of response.output.entries()) {
      const event = (type, fields) => ({ type: `response.${type}`, output_index, ...fields });
      const added = (empty) => event("output_item.added", { item: { ...item, ...empty } });
      const within = (type, fields) => event(type, { item_id: item.id, ...fields });
      if (item.type === "reasoning") {
        yield added({ summary: [] });
        const part = { type: "summary_text", text: "" };
        yield within("reasoning_summary_part.added", { summary_index: 0, part });
        yield within("reasoning_summary_text.delta", { summary_index: 0, delta: answer.think });
      } else if (item.type === "function_call") {
        yield added({ arguments: "", status: "in_progress" });
        yield within("function_call_arguments.delta", { delta: item.arguments });
      } else if (item.type === "custom_tool_call") {
        yield added({ input: "", status: "in_progress" });
      } else {
        yield added({ content: [], status: "in_progress" });
        const part = { ...item.content[0], text: "" };
        yield within("content_part.added", { content_index: 0, part });
        for await (const delta of pieces(answer)) {
          yield within("output_text.delta", { content_index: 0, delta });
        }
      }
      yield event("output_item.done", { item });
    }
    yield { type: `response.${response.status}`, response };
  },
  opening: (body) => list(body.input).filter(({ role }) => role === "user"),
  isContent: (event) => event.type.endsWith(".delta"),
  eventsBeforeContent: 1,
  errorEvents({ body }, answer) {
    const { code, message } = body.error;
    const failed = { status: "failed", error: { code, message }, output: [], usage: null };
    return [{ type: "response.failed", response: { ...this.whole(answer), ...failed } }];
  },
  numbersEvents: true,
  refusals,
  ...errors,
};
