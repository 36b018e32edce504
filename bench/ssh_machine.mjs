// Usage: ssh_machine.mjs PROGRAMS ROUND_TRIP_MS
// Keeps a machine for ssh until its input ends. Prints the lines of an environment file for it, and
// then ssh's options and the destination, a word to a line, and an empty line.
import { OtherMachine } from "../tests/e2e/support/sshd.mjs";

const machine = await OtherMachine.start(process.argv[2], "worker", {
  roundTripMs: Number(process.argv[3]),
});
console.log(machine.setting() + [...machine.options(), machine.host, ""].join("\n"));
process.stdin.resume().on("end", () => {
  machine.close();
  process.exit();
});
