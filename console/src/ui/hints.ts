// The daemon's hints are written for the command line. These are the console's ways to do the same.
const REWORDINGS: [RegExp, string][] = [
  [/.*carrel secret set.*/s, "store it on the Secrets page"],
  [/.*carrel image pull.*/s, "pull or import it on the Images page"],
  [/.*curl -T.*/s, "write at least a comment, which leaves every setting at its default"],
  [/; the value goes on standard input/, ""],
  [/.*carrel apply --force.*/s, "discard the file, make a branch, or apply it with the box ticked"],
  [/.*carrel (diff|apply).*--force.*/s, "apply or discard them under Changes, or tick the box"],
  [/`carrel (env|image|bundle|token|secret) ls` lists them.*/s, "reload the list"],
  [
    /.*`carrel jobs` lists those.*/s,
    "nothing was changed; stop its terminals and jobs under Jobs, or wait for its turn or command to end, and try again",
  ],
  [/.*carrel token create.*/s, "an admin can make a token on the Tokens page"],
];

const NAMES_COMMAND = /\bcarrel [a-z]|\bcurl\b/;

export function hintFor(given: string) {
  const [pattern, words] = REWORDINGS.find(([each]) => each.test(given)) ?? [];
  const hint = pattern ? given.replace(pattern, words!) : given;
  return `${NAMES_COMMAND.test(hint) ? "On the command line" : "Hint"}: ${hint}`;
}
