// Seeded random JSON Schemas, and values that come near them.
const NAMES = ["a", "b", "c", "ab"];
const NUMBERS = [-2, -0.5, 0, 1, 1.5, 2, 3, 4, 6, 2 ** 40];
const STRINGS = ["", "a", "ab", "b1", "abc", "é", "😀", "😀😀", "1", "a\n"];
const PATTERNS = ["^a", "b$", "^[a-c]+$", "\\d", "^.$", "^(a|b)", "\\u00e9", "^a$"];
const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];

/** `draft` is 7 or 2020. */
export function generator(seed, draft) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const pick = (list) => list[below(list.length)];
  const upTo = (most, make) => Array.from({ length: 1 + below(most) }, make);
  const some = (list) => [...new Set(upTo(2, () => pick(list)))];
  const keyed = (keys, make) => Object.fromEntries(some(keys).map((key) => [key, make()]));

  function value(depth = 2) {
    const inner = () => value(depth - 1);
    return pick([
      () => pick(NUMBERS),
      () => pick(STRINGS),
      () => pick([null, true, false, [], {}]),
      ...(depth > 0 ? [() => upTo(3, inner), () => keyed(NAMES, inner)] : []),
    ])();
  }

  function schema(depth, refers) {
    const inner = () => (below(10) === 0 ? below(2) === 0 : schema(depth - 1, refers));
    const plain = [
      () => ({ type: pick(TYPES) }),
      () => ({ type: some(TYPES) }),
      () => ({ const: value(1) }),
      () => ({ enum: [pick(NUMBERS), pick(STRINGS), [value(0)]] }),
      () => ({ [pick(["minimum", "exclusiveMinimum"])]: pick(NUMBERS) }),
      () => ({ [pick(["maximum", "exclusiveMaximum"])]: pick(NUMBERS) }),
      () => ({ multipleOf: pick([0.5, 2, 3]) }),
      () => ({ [pick(["min", "max"]) + pick(["Length", "Items", "Properties"])]: below(3) }),
      () => ({ pattern: pick(PATTERNS) }),
      () => ({ uniqueItems: true }),
      () => ({ required: some(NAMES) }),
      () => ({
        [draft === 7 ? "dependencies" : "dependentRequired"]: keyed(NAMES, () => some(NAMES)),
      }),
      ...(refers ? [() => ({ allOf: [{ $ref: "#/definitions/shared" }] })] : []),
    ];
    const nested = [
      () => ({ properties: keyed(NAMES, inner) }),
      () => ({ properties: keyed(NAMES, inner), additionalProperties: inner() }),
      () => ({ patternProperties: keyed(PATTERNS, inner), additionalProperties: inner() }),
      () => ({ propertyNames: inner() }),
      () => ({ [draft === 7 ? "dependencies" : "dependentSchemas"]: keyed(NAMES, inner) }),
      () => ({ items: inner() }),
      () =>
        draft === 7
          ? { items: upTo(2, inner), additionalItems: inner() }
          : { prefixItems: upTo(2, inner), items: inner() },
      () => ({
        contains: inner(),
        ...(draft === 7 ? {} : { minContains: below(3), maxContains: 2 }),
      }),
      () => ({ [pick(["allOf", "anyOf", "oneOf"])]: upTo(3, inner) }),
      () => ({ not: inner() }),
      () => ({ if: inner(), then: inner(), else: inner() }),
    ];
    const part = () => pick(depth > 0 && below(3) > 0 ? nested : plain)();
    return Object.assign({}, ...upTo(2, part));
  }

  return {
    value,
    /** A tool's schema, with the one argument `v`. */
    schema: () => ({
      type: "object",
      properties: { v: schema(2, true) },
      definitions: { shared: schema(1, false) },
    }),
  };
}
