// What the APIs share in reading a request and writing an answer.

/** Every string under `value`, leaving out the fields that only label content. */
export function strings(value) {
  if (typeof value === "string") return [value];
  if (value === null || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, child]) =>
    key === "type" || key === "role" ? [] : strings(child),
  );
}

export const textOf = (value) => strings(value).join("\n");
export const list = (value) => (Array.isArray(value) ? value : []);

export async function* pieces(answer) {
  if (answer.text !== undefined) yield answer.text;
  if (!answer.held) return;
  answer.held.markStarted();
  await answer.held.released;
  if (answer.held.rest) yield answer.held.rest;
}

export const wholeText = (answer) => answer.text + (answer.held?.rest ?? "");

/** The first of these keywords that the top level of a schema has. */
export const keywordIn = (schema, keywords) => keywords.find((word) => word in (schema ?? {}));

/** The first name that occurs twice. */
export const repeated = (names) => names.find((name, index) => names.indexOf(name) !== index);
