// Seeded random changes to a tree of files. CARREL_TEST_SEED picks others.
import { until } from "./install.mjs";
import { daemonPid, descendants, isRunning } from "./processes.mjs";

export const SEED = Number(process.env.CARREL_TEST_SEED ?? 1);
const NAMES = ["a", "b", "c", "d", "'e f'", "$'g\\xff'", "$'h\\ni'"];

export function generator(seed) {
  let state = seed;
  const below = (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  return { below, pick: (list) => list[below(list.length)] };
}

// Sets $old to a path that exists, and $dir to a folder. Both sides choose alike while they agree.
const PRELUDE = `set +e; export LC_ALL=C; umask 022; shopt -s globstar nullglob
  choose() {
    local all=(**) folders=(.) each
    for each in "\${all[@]}"; do [[ -d $each && ! -L $each ]] && folders+=("$each"); done
    ((\${#all[@]})) || all=(a)
    old=\${all[$1 % \${#all[@]}]} dir=\${folders[$2 % \${#folders[@]}]}
  }`;
export const LISTING = `export LC_ALL=C; find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort`;

/** A script that prints the status of each of its changes, and then the tree. */
export function randomChanges({ below, pick }, count) {
  const fresh = () => `"$dir"/${pick(NAMES)}`;
  const kinds = [
    () => `echo ${below(1000)} >${fresh()}`,
    () => `printf '\\0${below(1000)}' >${fresh()}`,
    () => `mkdir ${fresh()}`,
    () => `new=${fresh()}; mkdir -p "$new"/a && seq ${below(9)} | tee "$new"/b >"$new"/a/c`,
    () => `echo ${below(1000)} >>"$old"`,
    () => `: >"$old"`,
    () => `touch "$old"`,
    () => `chmod ${pick(["755", "700", "750"])} "$old"`,
    () => `rm -r "$old"`,
    () => `rm -r "$old" && mkdir "$old" && echo again >"$old"/${pick(NAMES)}`,
    () => `rm -r "$old" && echo file >"$old"`,
    () => `mv -T "$old" ${fresh()}`,
    () => `mv -T "$old" ${fresh()}`,
    // A target of one name cannot lead out, wherever the link is moved.
    () => `ln -sfT ${pick(NAMES)} ${fresh()}`,
  ];
  const lines = Array.from(
    { length: count },
    () => `choose ${below(1000)} ${below(1000)}; { ${pick(kinds)()}; } 2>/dev/null; echo $?`,
  );
  return [PRELUDE, ...lines, LISTING].join("\n");
}

export async function killDaemon(install) {
  const daemon = await daemonPid(install);
  const all = [daemon, ...descendants(daemon)];
  process.kill(daemon, "SIGKILL");
  await until("its processes have gone", () => !all.some(isRunning));
}
