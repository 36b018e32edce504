// Reads a profile as the daemon does, so that a harness can be started without Carrel.
import fs from "node:fs";
import { dirname } from "node:path";

export const readProfile = (harness) =>
  JSON.parse(
    fs.readFileSync(new URL(`../../../harnesses/${harness}/profile.json`, import.meta.url)),
  );

const isObject = (value) => value?.constructor === Object;

/** Applies a JSON Merge Patch (RFC 7396). */
function patched(target, patch) {
  if (!isObject(patch)) return patch;
  const result = isObject(target) ? { ...target } : {};
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete result[name];
    else result[name] = patched(result[name], value);
  }
  return result;
}

function fileText(content) {
  if (Array.isArray(content)) return content.join("\n");
  return typeof content === "string" ? content : JSON.stringify(content);
}

/**
 * Writes the profile's files, and returns the profile with its `when` entries applied and its
 * placeholders filled from `places`. `conditions` lists those that hold, apart from `model`.
 */
export function prepareLaunch({ when = [], ...profile }, conditions, places) {
  const holding = places.model ? [...conditions, "model"] : conditions;
  const holds = (word) => holding.includes(word.replace(/^!/, "")) !== word.startsWith("!");
  const chosen = when.filter((entry) => entry.if.every(holds)).reduce(patched, profile);
  const launch = JSON.parse(
    JSON.stringify(chosen).replace(
      /\{(\w+)\}/g,
      (whole, name) => ({ up: "", ...places })[name] ?? whole,
    ),
  );
  for (const [path, content] of Object.entries(launch.files)) {
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, fileText(content));
  }
  return launch;
}
