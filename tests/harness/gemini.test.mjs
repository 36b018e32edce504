import { describeProfile } from "./support/profile_scenarios.mjs";
import { describeHarness } from "./support/scenarios.mjs";

describeHarness("gemini");
describeProfile("gemini");
