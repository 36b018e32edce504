// The Gemini API's generateContent.
import { list, pieces, repeated, textOf, wholeText } from "./content.mjs";

// The 2.5 models are closed to new users.
const RETIRED = /^gemini-(pro$|[12]\.)/;
const TOOL_NAME = /^[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}$/;
const FINISH_REASONS = {
  refusal: "SAFETY",
  output_limit: "MAX_TOKENS",
  malformed_call: "MALFORMED_FUNCTION_CALL",
};
const ERRORS = {
  400: ["INVALID_ARGUMENT", "Request contains an invalid argument."],
  401: ["UNAUTHENTICATED", "Request had invalid authentication credentials."],
  403: ["PERMISSION_DENIED", "The caller does not have permission."],
  404: ["NOT_FOUND", "Requested entity was not found."],
  429: ["RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."],
  500: ["INTERNAL", "An internal error has occurred."],
  503: ["UNAVAILABLE", "The model is overloaded. Please try again later."],
  504: ["DEADLINE_EXCEEDED", "Deadline expired before operation could complete."],
};
// `parameters` is a subset of OpenAPI's schema. Only `parametersJsonSchema` takes these keywords.
const UNKNOWN_KEYWORDS = ["$schema", "$ref", "$defs", "additionalProperties", "const"];

const finishReasonOf = ({ ending }) => FINISH_REASONS[ending] ?? "STOP";
const detail = (type, fields) => ({ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields });

function error(code, { message, note = "", retryIn, details } = {}) {
  if (retryIn !== undefined) return overQuota("Minute", retryIn);
  const [status, usual] = ERRORS[code] ?? ERRORS[code < 500 ? 400 : 500];
  return {
    status: code,
    body: { error: { code, message: (message ?? usual) + note, status, details } },
  };
}

/** Only the quota's id tells a day's limit from a minute's, since both name a short delay. */
function overQuota(period, seconds) {
  const violation = {
    quotaMetric: "generativelanguage.googleapis.com/generate_content_requests",
    quotaId: `GenerateRequestsPer${period}PerProjectPerModel`,
  };
  return error(429, {
    message:
      "You exceeded your current quota, please check your plan and billing details.\n" +
      `Please retry in ${seconds}s.`,
    details: [
      detail("QuotaFailure", { violations: [violation] }),
      detail("RetryInfo", { retryDelay: `${Math.floor(seconds)}s` }),
    ],
  });
}

const invalid = (message, details) => error(400, { message, details });

function* schemaRefusals(schema) {
  if (!schema) return;
  const unknown = UNKNOWN_KEYWORDS.find((word) => word in schema);
  if (unknown)
    yield invalid(`Invalid JSON payload received. Unknown name "${unknown}": Cannot find field.`);
  if (Array.isArray(schema.items) || Array.isArray(schema.type)) {
    yield invalid(
      "Invalid JSON payload received. Proto field is not repeating, cannot start list.",
    );
  }
  for (const child of [
    schema.items,
    ...list(schema.anyOf),
    ...Object.values(schema.properties ?? {}),
  ]) {
    yield* schemaRefusals(child);
  }
}

function* refusals({ body, model }) {
  if (RETIRED.test(model)) {
    yield error(404, {
      message: `This model models/${model} is no longer available to new users.`,
    });
  }
  const contents = list(body.contents);
  if (contents.length === 0)
    yield invalid("* GenerateContentRequest.contents: contents is not specified");
  const functions = list(body.tools).flatMap((tool) => list(tool.functionDeclarations));
  for (const { name = "", parameters } of functions) {
    if (!TOOL_NAME.test(name)) yield invalid(`Invalid function name: ${name}`);
    yield* schemaRefusals(parameters);
  }
  const twice = repeated(functions.map(({ name }) => name));
  if (twice) yield invalid(`Duplicate function declaration found: ${twice}`);
  const count = (index, kind) => list(contents[index]?.parts).filter((part) => part[kind]).length;
  for (const [index, { parts }] of contents.entries()) {
    if (list(parts).length === 0)
      yield invalid(`contents[${index}].parts: contents.parts must not be empty.`);
    if (count(index, "functionCall") !== count(index + 1, "functionResponse")) {
      yield invalid(
        "Please ensure that the number of function response parts is equal to the number of " +
          "function call parts of the function call turn.",
      );
    }
  }
}

export const gemini = {
  name: "gemini",
  tools: (body) =>
    list(body.tools)
      .flatMap((tool) => list(tool.functionDeclarations))
      .map(({ name }) => ({ name })),
  results: (body) =>
    list(body.contents)
      .flatMap((content) => list(content.parts))
      .filter((part) => part.functionResponse)
      .map((part) => textOf(part.functionResponse.response)),
  wantsJson: (body) => body.generationConfig?.responseMimeType === "application/json",
  chunk({ id, model, usage }, parts, finishReason) {
    // Every chunk repeats the running totals, so a reader must not add them up.
    const output = finishReason ? usage.output : 0;
    return {
      candidates: [
        {
          index: 0,
          content: { role: "model", parts: parts.length > 0 ? parts : undefined },
          finishReason,
        },
      ],
      usageMetadata: {
        promptTokenCount: usage.input,
        candidatesTokenCount: output,
        totalTokenCount: usage.input + output,
      },
      modelVersion: model,
      responseId: id,
    };
  },
  whole(answer) {
    const { think, calls } = answer;
    const parts = think ? [{ text: think, thought: true }] : [];
    for (const { name, arguments: args } of calls) parts.push({ functionCall: { name, args } });
    if (answer.text !== undefined) parts.push({ text: wholeText(answer) });
    return this.chunk(answer, parts, finishReasonOf(answer));
  },
  async *stream(answer) {
    if (answer.think) yield this.chunk(answer, [{ text: answer.think, thought: true }]);
    if (answer.text === undefined) {
      yield this.whole({ ...answer, think: undefined });
      return;
    }
    for await (const text of pieces(answer)) yield this.chunk(answer, [{ text }]);
    yield this.chunk(answer, [{ text: "" }], finishReasonOf(answer));
  },
  opening: (body) =>
    list(body.contents)
      .filter(({ role }) => role === "user")
      .map(({ parts }) => list(parts).map(({ text }) => text)),
  isContent: () => true,
  eventsBeforeContent: 0,
  // An error in a stream is bare JSON, with no "data:" before it.
  errorEvents: ({ body }) => [Buffer.from(`${JSON.stringify(body, null, 2)}\n`)],
  refusals,
  error,
  overloaded: () => error(503),
  badKey: () =>
    invalid("API key not valid. Please pass a valid API key.", [
      detail("ErrorInfo", { reason: "API_KEY_INVALID", domain: "googleapis.com" }),
    ]),
  noQuota: () => overQuota("Day", 36),
  tooLong: () =>
    invalid(
      "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ),
};
