// Proof that the soak's checker finds each kind of fault that it is there for.
import { describe } from "node:test";

import { soak } from "./declare.mjs";

// These wait out their patience for a count to come back, which they can do together.
describe("the soak fails", { concurrency: true }, () => {
  soak("on a lost write", "--cycles 100 --plant lost-write", 1, /FAILED.*lost write/);
  soak("on an untold loss", "--cycles 400 --plant untold-loss", 1, /FAILED.*untold loss/);
  soak("on leaked files", "--cycles 150 --plant leak", 1, /FAILED.*leak: .*disks went from/);
  soak("on a leaked descriptor", "--cycles 20 --plant descriptor", 1, /FAILED.*leak: descriptors/);
});
