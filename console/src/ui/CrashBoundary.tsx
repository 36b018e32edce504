import { Component, type ReactNode } from "react";

import { ErrorNote } from "./ErrorNote";

/** Keeps one part's failure, such as a script that did not load, from blanking the page. */
export class CrashBoundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    const message = `This part could not be shown: ${this.state.error.message}`;
    return <ErrorNote error={{ message, hint: "reload the page" }} />;
  }
}
