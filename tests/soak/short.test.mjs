import { describe } from "node:test";

import { soak } from "./declare.mjs";

describe("the soak", () => {
  for (const user of ["root", "user"])
    soak(`ends clean, as ${user}`, `--as ${user} --cycles 400 --fault-every 20`, 0, /clean\n$/);
});
