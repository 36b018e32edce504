// A few rows of the table of faults, for every run of the tests.
import { describeFaults } from "./faults/table.mjs";

describeFaults(({ short = [] }, harness) => short.includes(harness));
