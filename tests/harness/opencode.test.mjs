import { describeProfile } from "./support/profile_scenarios.mjs";
import { describeHarness } from "./support/scenarios.mjs";

describeHarness("opencode");
describeProfile("opencode");
