// For the build with sanitizers, which is too slow for every scenario.
import { describeRepositoryTurns } from "./support/scenarios.mjs";

describeRepositoryTurns("pi");
