import { memo } from "react";
import {
  Decoration,
  Diff,
  Hunk,
  type HunkData,
  type HunkTokens,
  parseDiff,
  type RenderToken,
} from "react-diff-view";
import "react-diff-view/style/index.css";

import { Exact } from "../ui/Exact";

const MOST_LINES = 1500;
const LONGEST_LINE = 2000;

// The lines of a header that say something of the file.
const FACT = /^(old mode|new mode|new file mode 1(?!00644)|Binary file|A file too large)/;

/** Invisible characters could make a line read otherwise than it runs. */
const renderToken: RenderToken = (token, _, index) => (
  <Exact key={index} lines>
    {token.value as string}
  </Exact>
);

/** One token for each line. The library's own tokenizer takes time for every line before a hunk. */
function tokensOf(hunks: HunkData[]) {
  const tokens: HunkTokens = { old: [], new: [] };
  for (const change of hunks.flatMap(({ changes }) => changes)) {
    const line = [{ type: "text", value: change.content }];
    if (change.type === "normal")
      tokens.old[change.oldLineNumber - 1] = tokens.new[change.newLineNumber - 1] = line;
    else tokens[change.type === "insert" ? "new" : "old"][change.lineNumber - 1] = line;
  }
  return tokens;
}

/** The parser gets no file's name, which is the sandbox's to choose. */
function hunksIn(lines: string[]) {
  const start = lines.findIndex((line) => line.startsWith("@@ "));
  if (start < 0) return [];
  const header = ["diff --git a/f b/f", "--- a/f", "+++ b/f"];
  return parseDiff([...header, ...lines.slice(start)].join("\n"))[0]?.hunks ?? [];
}

export default memo(function PatchView({ text, whole }: { text: string; whole: boolean }) {
  const all = text.replace(/\n$/, "").split("\n");
  const lines = all
    .slice(0, MOST_LINES)
    .map((line) => (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line));
  // A file that became a link has two patches.
  const starts = lines.flatMap((line, index) => (line.startsWith("diff --git ") ? index : []));
  const patches = starts.map((start, index) => lines.slice(start, starts[index + 1]));
  const leftOut = [
    (!whole || all.length > MOST_LINES) &&
      `all after the first ${lines.length.toLocaleString()} lines of the patch`,
    lines.some((line) => line.length > LONGEST_LINE) &&
      `the ends of lines of over ${LONGEST_LINE.toLocaleString()} characters`,
  ].filter(Boolean);
  return (
    <>
      {leftOut.length > 0 && (
        <p className="note warn">
          Left out: {leftOut.join(", and ")}. <code>carrel diff</code> shows it all.
        </p>
      )}
      {patches.length === 0 && <p className="muted">A patch cannot show this change.</p>}
      {patches.map((patch, index) => (
        <OnePatch key={index} lines={patch} />
      ))}
    </>
  );
});

function OnePatch({ lines }: { lines: string[] }) {
  const hunks = hunksIn(lines);
  const facts = lines.filter((line) => FACT.test(line)).join(" · ");
  return (
    <>
      {(facts || hunks.length === 0) && <p className="muted">{facts || "The file is empty."}</p>}
      {hunks.length > 0 && (
        <Diff
          viewType="unified"
          diffType="modify"
          hunks={hunks}
          tokens={tokensOf(hunks)}
          renderToken={renderToken}
        >
          {(shown) =>
            shown.flatMap((hunk) => [
              <Decoration key={`head ${hunk.content}`}>{hunk.content}</Decoration>,
              <Hunk key={hunk.content} hunk={hunk} />,
            ])
          }
        </Diff>
      )}
    </>
  );
}
