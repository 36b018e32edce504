import fs from "node:fs";
import path from "node:path";

import { PROGRAMS } from "./install.mjs";
import { buildProbe } from "./processes.mjs";

export const DAY = 86_400;

/** Gives the install's daemon a wall clock of its own. Returns a function that moves it by seconds. */
export function movableClock(install) {
  const programs = install.path("programs");
  fs.cpSync(PROGRAMS, programs, { recursive: true });
  const daemon = path.join(programs, "carreld");
  fs.renameSync(daemon, `${daemon}-real`);
  const offset = new BigInt64Array(1);
  const file = install.write("clock-offset", new Uint8Array(offset.buffer));
  const library = buildProbe(install, "clock", "-shared", "-fPIC");
  // The address sanitizer otherwise insists on being the first library.
  const variables = `CLOCK_OFFSET_FILE=${file} LD_PRELOAD=${library} ASAN_OPTIONS=verify_asan_link_order=0`;
  fs.writeFileSync(daemon, `#!/bin/sh\n${variables} exec ${daemon}-real "$@"\n`, { mode: 0o755 });
  install.program = path.join(programs, "carrel");
  return (seconds) => {
    offset[0] += BigInt(seconds);
    fs.writeFileSync(file, new Uint8Array(offset.buffer), { flag: "r+" });
  };
}
