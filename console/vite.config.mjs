import { defineConfig } from "vite";

export default defineConfig({
  base: "/console/",
  build: {
    // The first releases with light-dark(), on which the themes rest, and with JSON.rawJSON().
    target: ["chrome123", "firefox135", "safari18.4"],
    assetsInlineLimit: 0,
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    license: { fileName: "licenses.txt" },
    // TanStack Query says "use client", which means nothing without a server that renders.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
