const json = JSON as JSON & { rawJSON: (text: string) => object };

function keepSpelling(_: string, value: unknown, context?: { source?: string }) {
  const source = typeof value === "number" ? context?.source : undefined;
  return source && source !== String(value) ? json.rawJSON(source) : value;
}

/**
 * Like JSON.parse. A number that would change, such as an id of 19 digits, becomes an object that
 * JSON.stringify writes as it was.
 */
export const parseExactly = <Value = unknown>(text: string) =>
  JSON.parse(text, keepSpelling) as Value;
