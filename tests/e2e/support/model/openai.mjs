// The errors and rules that OpenAI's two APIs share.
import { keywordIn } from "./content.mjs";

const RETIRED = /^(gpt-4\.5|gpt-4-(32k|vision)|o1-(preview|mini)|codex-mini|chatgpt-4o)/;
const TOOL_NAME = /^[a-zA-Z0-9_-]+$/;
const ERRORS = {
  400: ["invalid_request_error", null, "Invalid request."],
  401: ["invalid_request_error", "invalid_api_key", "Incorrect API key provided."],
  429: ["tokens", "rate_limit_exceeded", "Rate limit reached on tokens per min (TPM)."],
  500: ["server_error", "server_error", "The server had an error while processing your request."],
  503: [
    "service_unavailable_error",
    "server_is_overloaded",
    "Our servers are currently overloaded.",
  ],
};

function error(status, { message, note = "", retryIn, ...fields } = {}) {
  const [type, code, usual] = ERRORS[status] ?? ERRORS[status < 500 ? 400 : 500];
  const wait = retryIn === undefined ? "" : ` Please try again in ${retryIn}s.`;
  const body = {
    error: { message: (message ?? usual) + wait + note, type, param: null, code, ...fields },
  };
  return { status, headers: { "x-request-id": "req_scripted" }, body };
}

export const invalid = (param, message, code = null) => error(400, { message, param, code });

export const missing = (param) =>
  invalid(param, `Missing required parameter: '${param}'.`, "missing_required_parameter");

export const unsupported = (param, advice = "") =>
  invalid(
    param,
    `Unsupported parameter: '${param}' is not supported with this model.${advice}`,
    "unsupported_parameter",
  );

/** Whether `model` is GPT of that version or a later one. */
export function isGptFrom(model, major, minor = 0) {
  const [, first, second = 0] = model.match(/^gpt-(\d+)(?:\.(\d+))?(?!.*-chat)/) ?? [];
  return Number(first) > major || (Number(first) === major && Number(second) >= minor);
}

export function* modelRefusals(model) {
  if (!model) yield missing("model");
  if (RETIRED.test(model)) {
    const message = `The model \`${model}\` does not exist or you do not have access to it.`;
    yield error(404, { message, code: "model_not_found" });
  }
}

/** `place` is where the request has this function, such as "tools[0]". */
export function* functionRefusals(place, { name = "", parameters }) {
  const badName = (words, code) =>
    invalid(`${place}.name`, `Invalid '${place}.name': ${words}`, code);
  if (!TOOL_NAME.test(name)) {
    yield badName(`string does not match pattern '${TOOL_NAME.source}'.`, "invalid_value");
  }
  if (name.length > 64) yield badName("string too long.", "string_above_max_length");
  if (!parameters) return;
  if (
    parameters.type !== "object" ||
    keywordIn(parameters, ["oneOf", "anyOf", "allOf", "enum", "not"])
  ) {
    yield invalid(
      `${place}.parameters`,
      `Invalid schema for function '${name}': schema must have type 'object' and not have ` +
        "'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.",
      "invalid_function_parameters",
    );
  }
}

export const errors = {
  error,
  // An overload inside a stream has the code of any other failure of the server.
  overloaded: () => error(500),
  badKey: () => error(401),
  noQuota: () =>
    error(429, {
      message: "You exceeded your current quota, please check your plan and billing details.",
      type: "insufficient_quota",
      code: "insufficient_quota",
    }),
  tooLong: () =>
    invalid(
      "input",
      "Your input exceeds the context window of this model.",
      "context_length_exceeded",
    ),
};
