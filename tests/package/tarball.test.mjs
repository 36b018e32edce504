import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";

import { ORDINARY, testAs, until } from "../e2e/support/install.mjs";

/** Unpacks it, moves it somewhere awkward, and returns that place. */
function unpack(install) {
  const name = fs.readdirSync("build/release").find((each) => each.endsWith(".tar.gz"));
  execFileSync("tar", ["-C", install.folder, "-xf", `build/release/${name}`]);
  const prefix = install.path("moved to here");
  fs.renameSync(install.path(name.replace(".tar.gz", "")), prefix);
  install.program = `${prefix}/bin/carrel`;
  return prefix;
}

testAs(
  ORDINARY,
  "the tarball runs from wherever it is put, and its user unit's command serves",
  async (install) => {
    const prefix = unpack(install);
    const unit = fs.readFileSync(`${prefix}/share/systemd/user/carrel.service`, "utf8");
    const serving = install.host(`exec ${unit.match(/^ExecStart=(.*)/m)[1]}`);
    await until("it runs", async () => (await install.json("status")).running);
    assert.equal(await install.output("echo $((6 * 7))", "-c", "c"), "42\n");
    await install.run(["stop"]);
    // Otherwise Restart=on-failure would undo `carrel stop`.
    assert.equal((await serving).status, 0);
  },
);

testAs(
  ORDINARY,
  "every command has a manual page, with the options that its help has",
  async (install) => {
    const pages = `${unpack(install)}/share/man/man1`;
    const shown = (name) =>
      execFileSync("mandoc", ["-Tascii", "-Owidth=400", `${pages}/${name}.1`])
        .toString()
        .replace(/.[\b]/g, "");
    const overview = (await install.run(["help"])).stdout;
    const commands = [...overview.matchAll(/^ {2}(?!carrel )(\S+(?: \S+)?) /gm)].map((match) =>
      match[1].split(" "),
    );
    assert.equal(fs.readdirSync(pages).length, commands.length + 1);
    const index = shown("carrel");
    for (const words of commands) {
      const name = ["carrel", ...words].join("-");
      const [page, help] = [shown(name), (await install.run(["help", ...words])).stdout];
      assert.ok(index.includes(`${name}(1)`), name);
      for (const [piece] of help.matchAll(/--[a-z-]+|(?<=^ {2})carrel .*/gm))
        assert.ok(page.includes(piece), `${name} lacks ${piece}`);
    }
    const lint = await install.host(`mandoc -Tlint -Werror "${pages}"/*`);
    assert.deepEqual([lint.status, lint.stdout], [0, ""]);
  },
);

const WITHOUT_SETTINGS = { bash: "--norc", zsh: "--no-rcs", fish: "--no-config" };

/** For each shell, a script that prints what it would offer at the end of $LINE. */
const SHELLS = {
  bash: `source "$SHARE/bash-completion/completions/carrel"
    COMP_WORDBREAKS=" \\"'" COMP_LINE=$LINE COMP_POINT=\${#LINE} _carrel carrel
    for each in "\${COMPREPLY[@]}"; do eval "echo $each"; done`,
  zsh: `words=(\${(z)LINE}); [[ $LINE == *' ' ]] && words+=(''); CURRENT=$#words PREFIX=$words[-1]
    compadd() { print -rl -- \${(P)2} }; _files() { }
    offer() { source $SHARE/zsh/site-functions/_carrel }; offer`,
  // An empty path, or fish would add the completions of a Carrel that is installed on the host.
  fish: `set fish_complete_path; source $SHARE/fish/vendor_completions.d/carrel.fish; cd (mktemp -d -p .); complete --do-complete $LINE`,
};

testAs(
  ORDINARY,
  "bash, zsh and fish complete commands, options, choices and ids",
  async (install) => {
    const SHARE = `${unpack(install)}/share`;
    const check = async (LINE, wanted) => {
      for (const [shell, SCRIPT] of Object.entries(SHELLS)) {
        Object.assign(install.env, { SHARE, LINE, SCRIPT, HOME: install.folder });
        const { stdout, stderr } = await install.host(
          `${shell} ${WITHOUT_SETTINGS[shell]} -c "$SCRIPT"`,
        );
        assert.deepEqual(
          [stdout.split("\n").filter(Boolean).sort(), stderr],
          [wanted, ""],
          `${shell}: ${LINE}`,
        );
      }
    };
    await check("carrel sn", ["snapshot"]);
    await check("carrel help snapshot r", ["restore", "rm"]);
    await check("carrel exec -c x --t", ["--timeout", "--tty"]);
    await check("carrel exec --user ", ["root", "user"]);
    await check("carrel exec --user=r", ["--user=root"]);
    await check("carrel exec -tc 'a b' --ti", ["--timeout"]);
    await check("carrel exec -- ls --t", []);
    await check("carrel rm ", []);
    assert.equal((await install.json("status")).running, false);

    const hostile = "a b $(touch ran)";
    for (const id of [hostile, "other"]) await install.output("true", "-c", id);
    assert.equal((await install.run(["ls", "-q"])).stdout, `${hostile}\nother\n`);
    await check("carrel exec -c a", [hostile]);
    await check("carrel snapshot create ", [hostile, "other"]);
    await check("carrel snapshot create other ", []);
    assert.equal(fs.existsSync(install.path("ran")), false);
  },
);
