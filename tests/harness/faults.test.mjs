// The whole table of faults. It takes minutes for each harness, so it has a command of its own.
import { HARNESSES } from "./faults/rows.mjs";
import { describeFaults } from "./faults/table.mjs";

for (const harness of HARNESSES) describeFaults(harness);
