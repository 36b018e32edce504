import { defineConfig } from "vite";

export default defineConfig({
  base: "/console/",
  build: {
    // The first releases with light-dark(), on which the themes rest.
    target: ["chrome123", "firefox124", "safari17.5"],
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    license: { fileName: "licenses.txt" },
    // TanStack Query says "use client", which means nothing without a server that renders.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
