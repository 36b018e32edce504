import type { CellResult } from "./conversation.js";

/** The PNG pictures among a cell's outputs, in base64. */
export function chartsIn({ outputs }: CellResult): string[] {
  return outputs
    .map((output) => (output.type === "result" ? output.data["image/png"] : undefined))
    .filter((png) => typeof png === "string");
}

/** All that the cell printed or gave, and what Carrel has to say of it. */
export function textOf({ outputs, remarks }: CellResult): string {
  const texts = outputs.map((output) => {
    if (output.type === "exception")
      return `${output.traceback}\n${output.name}: ${output.value}\n`;
    if (output.type !== "result") return output.text;
    const plain = output.data["text/plain"];
    return typeof plain === "string" ? `${plain}\n` : "";
  });
  return [...remarks.map((remark) => `carrel: ${remark}\n`), ...texts].join("") || "(no output)";
}
