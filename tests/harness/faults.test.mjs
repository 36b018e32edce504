// The whole table of faults. It takes many minutes, so it has a command of its own.
import { describeFaults } from "./faults/table.mjs";

describeFaults();
