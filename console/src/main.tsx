import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";

import { queryClient } from "./api/queryClient";
import { App } from "./shell/App";
import { watchForSignInLinks } from "./shell/signInLink";
import { applyStoredTheme } from "./shell/theme";
import "./styles/index.css";

watchForSignInLinks();
applyStoredTheme();

createRoot(document.getElementById("root")!).render(
  <QueryClientProvider client={queryClient}>
    <App />
  </QueryClientProvider>,
);
