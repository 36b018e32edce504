import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { useEffect, useEffectEvent, useRef } from "react";

import type { Address } from "../api/address";
import { attachShell, type ShellListener } from "./attachShell";
import "./stylesUnderPolicy";

export default function TerminalView(props: { address: Address; job?: string } & ShellListener) {
  const { address, job } = props;
  const frame = useRef<HTMLDivElement>(null);
  const onAttached = useEffectEvent(props.onAttached);
  const onNotice = useEffectEvent(props.onNotice);
  const onEnd = useEffectEvent(props.onEnd);

  useEffect(() => {
    const element = frame.current!;
    const { fontFamily, backgroundColor } = getComputedStyle(element);
    const terminal = new Terminal({
      fontFamily,
      fontSize: 13,
      // For the table of widths.
      allowProposedApi: true,
      scrollback: 5000,
      minimumContrastRatio: 4.5,
      theme: { background: backgroundColor, foreground: "#e3e6e8" },
      // A program's output is text, so a link in it leads nowhere.
      linkHandler: { activate: () => {} },
    });
    // The built-in table gives an emoji one column, where the shell counts two.
    terminal.loadAddon(new Unicode11Addon());
    terminal.unicode.activeVersion = "11";
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(element.firstElementChild as HTMLElement);
    terminal.attachCustomKeyEventHandler((event) => {
      if (event.key !== "Escape" || !event.shiftKey) return true;
      event.preventDefault();
      document.querySelector<HTMLElement>(".tabs [aria-current]")?.focus();
      return false;
    });
    fit.fit();
    terminal.focus();
    const observer = new ResizeObserver(() => element.offsetWidth > 0 && fit.fit());
    observer.observe(element);
    const detach = attachShell(terminal, address, job, {
      onAttached: (id) => onAttached(id),
      onNotice: (text) => onNotice(text),
      onEnd: (ending) => onEnd(ending),
    });
    return () => {
      observer.disconnect();
      detach();
      terminal.dispose();
    };
  }, [address, job]);

  return (
    <div className="terminal-frame" ref={frame}>
      <div />
    </div>
  );
}
