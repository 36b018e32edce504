import { describeHarness } from "./support/scenarios.mjs";

describeHarness("codex");
