import { describeHarness } from "./support/scenarios.mjs";

describeHarness("pi");
