// Writes interpreter/packages.json, with the newest packages that conda-forge has for this machine.
// Usage: node scripts/pin-interpreter.mjs
import { execFileSync } from "node:child_process";
import fs from "node:fs";

const FILE = "interpreter/packages.json";
const PLATFORM = process.arch === "arm64" ? "linux-aarch64" : "linux-64";
const WANTED =
  `python=3.13 ipykernel numpy pandas matplotlib-base scipy seaborn-base openpyxl pillow
  requests pip deno`.split(/\s+/);

function solve(packages) {
  const flags = "--yes --quiet --dry-run --json --override-channels --channel conda-forge";
  const words = ["create", ...flags.split(" "), "--prefix", "/nonexistent/pins", ...packages];
  return JSON.parse(execFileSync("micromamba", words, { encoding: "utf8" }))
    .actions.LINK.toSorted((one, other) => one.name.localeCompare(other.name))
    .map(({ url, sha256 }) => ({ url, sha256 }));
}

const pins = fs.existsSync(FILE) ? JSON.parse(fs.readFileSync(FILE, "utf8")) : {};
pins.installer = { ...pins.installer, [PLATFORM]: solve(["--no-deps", "micromamba"]) };
pins.packages = { ...pins.packages, [PLATFORM]: solve(WANTED) };
fs.writeFileSync(FILE, `${JSON.stringify(pins, null, 2)}\n`);
