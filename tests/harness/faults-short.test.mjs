// A few rows of the table of faults, for every run of the tests.
import { HARNESSES } from "./faults/rows.mjs";
import { describeFaults } from "./faults/table.mjs";

for (const harness of HARNESSES) {
  describeFaults(harness, ({ short = [] }) => short.includes(harness));
}
