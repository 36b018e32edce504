import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { toml } from "@codemirror/legacy-modes/mode/toml";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { useEffect, useEffectEvent, useRef, useState } from "react";

import { styleNonce } from "../lib/styleNonce";
import type { Problem } from "./useEnvironmentCheck";

const EXTENSIONS = [
  EditorView.cspNonce.of(styleNonce),
  EditorView.contentAttributes.of({ "aria-label": "The environment, in TOML", tabindex: "0" }),
  EditorView.lineWrapping,
  lineNumbers(),
  lintGutter(),
  history(),
  keymap.of([...defaultKeymap, ...historyKeymap]),
  StreamLanguage.define(toml),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.comment, color: "var(--muted)" },
      { tag: tags.string, color: "var(--good)" },
      { tag: [tags.atom, tags.number], color: "var(--info)" },
    ]),
  ),
  EditorView.theme({
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { fontFamily: "var(--mono)" },
    ".cm-content": { minHeight: "18rem", caretColor: "var(--text)" },
    ".cm-gutters": { background: "var(--sunken)", color: "var(--muted)", border: "none" },
    ".cm-tooltip": { background: "var(--surface)", border: "1px solid var(--edge)" },
  }),
];

interface Props {
  initial: string;
  problem?: Problem;
  onChange: (source: string) => void;
}

export default function TomlEditor({ initial, problem, onChange }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const [doc] = useState(initial);
  const report = useEffectEvent(onChange);

  useEffect(() => {
    const reportChanges = EditorView.updateListener.of(
      ({ docChanged, state }) => docChanged && report(state.doc.toString()),
    );
    const editor = new EditorView({
      parent: frame.current!,
      doc,
      extensions: [EXTENSIONS, reportChanges],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [doc]);

  useEffect(() => {
    const { state } = view.current!;
    const marks = (problem ? [problem] : []).map(({ line, message }) => {
      const { from, to } = state.doc.line(Math.max(1, Math.min(line, state.doc.lines)));
      return { from, to, message, severity: "error" as const };
    });
    view.current!.dispatch(setDiagnostics(state, marks));
  }, [problem]);

  return <div className="editor" ref={frame} />;
}
