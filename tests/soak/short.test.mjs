import { describe } from "node:test";

import { IS_LONG } from "../e2e/support/install.mjs";
import { soak } from "./declare.mjs";

describe("the soak", () => {
  for (const user of IS_LONG ? ["root", "user"] : ["user"])
    soak(`ends clean, as ${user}`, `--as ${user} --cycles 400 --fault-every 20`, 0, /clean\n$/);
});
