// Denials that do no harm: those that variables prevent, the built-in quiet list, and the flag.
import assert from "node:assert/strict";

import { denied, environment } from "./support/boundary.mjs";
import { asOrdinaryUser, assertRefused } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";

// By its path, since a Python in /usr/local may have neither pip nor pytest.
const PYTHON = "/usr/bin/python3";
const PYTEST = `PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 ${PYTHON} -m pytest -q`;
const NO_DEFAULTS = "[boundary]\ndefault_quiet = false\n";

async function makeFiles(install, files) {
  for (const [name, content] of Object.entries(files)) {
    assert.equal((await install.host(`mkdir -p "$(dirname ${name})"`)).status, 0);
    install.write(name, content);
  }
}

/** Returns the flags that mount an npm project whose tests are a program of its own. */
async function npmProject(install) {
  const manifest = { name: "app", bin: { check: "check.js" }, scripts: { test: "node check.js" } };
  await makeFiles(install, { "app/package.json": JSON.stringify(manifest) });
  install.write("app/check.js", '#!/usr/bin/env node\nconsole.log("passed");\n', 0o755);
  return ["--mount", "app:/workspace:rw"];
}

/** Returns the flags that mount a Python project, read-only. */
async function pythonProject(install) {
  await makeFiles(install, {
    "app/herons.py": "COUNT = 42\n",
    "app/test_herons.py": "import herons\n\ndef test_count():\n    assert herons.COUNT == 42\n",
  });
  return ["--mount", "app:/workspace"];
}

const blocking = (result) => denied(result).filter((each) => !each.endsWith(" quiet"));

asOrdinaryUser("tools with no network", (test) => {
  test("npm tests, runs a local program and installs nothing, with no denial", async (install) => {
    const flags = await npmProject(install);
    // Each has a new sandbox, since npm looks for an update only the first time in a home folder.
    for (const [script, output] of [
      ["npm test", /^passed$/m],
      ["npx check", /^passed$/m],
      ["npm install", /^up to date/m],
    ]) {
      const result = await install.result(script, ...flags);
      assert.deepEqual([result.exit_code, denied(result)], [0, []], result.stderr);
      assert.match(result.stdout, output);
    }
  });

  test("npm's update check is quiet under a task runner that drops the variables", async (install) => {
    const flags = await npmProject(install);
    const script = "env -i PATH=$PATH HOME=$HOME npm test --registry https://registry.npmjs.org";
    assert.deepEqual(denied(await install.result(script, ...flags)), ["registry.npmjs.org quiet"]);
    const strict = await install.result(script, ...flags, ...environment(install, NO_DEFAULTS));
    assert.deepEqual(denied(strict), ["registry.npmjs.org"]);
    const other = script.replace("registry.npmjs.org", "other.test");
    assert.deepEqual(denied(await install.result(other, ...flags)), ["other.test"]);
  });

  test("pip lists its packages with no denial, and is told not to look for an update", async (install) => {
    const result = await install.result(`${PYTHON} -m pip list && ${PYTHON} -m pip config list`);
    assert.deepEqual([result.exit_code, denied(result)], [0, []], result.stderr);
    assert.match(result.stdout, /^pip +\d/m);
    // Debian's pip never looks, so only this shows what another pip would do.
    assert.match(result.stdout, /^:env:\.disable-pip-version-check='1'$/m);
  });

  test("what needs a registry is still blocked", async (install) => {
    const flags = await npmProject(install);
    // The registries are named, since the host's /usr may hold settings that name others.
    const npm = "--registry https://registry.npmjs.org --fetch-retries 0";
    const pip = "--isolated --retries 0 --index-url https://pypi.org/simple";
    for (const [script, host] of [
      [`npm install ${npm} express`, "registry.npmjs.org"],
      [`${PYTHON} -m pip download ${pip} flask`, "pypi.org"],
    ]) {
      const { status, stdout } = await install.bash(script, "--json", "--fail-on-denial", ...flags);
      assert.deepEqual([status, denied(JSON.parse(stdout))], [123, [host]]);
    }
  });

  test("the environment overrides a variable, and the caller overrides both", async (install) => {
    const ask = "npm config get audit; printenv DO_NOT_TRACK";
    assert.equal(await install.output(ask), "false\n1\n");
    const flags = environment(install, '[env]\nNPM_CONFIG_AUDIT = "true"\nDO_NOT_TRACK = "0"\n');
    assert.equal(await install.output(ask, ...flags), "true\n0\n");
    assert.equal(await install.output(ask, ...flags, "--env", "DO_NOT_TRACK="), "true\n\n");
    // npm reads either letter case, so the default must give way to both.
    const inLowerCase = ["--env", "npm_config_audit=true"];
    assert.equal(
      await install.output("env | grep -i ^npm_config_audit=", ...inLowerCase),
      "npm_config_audit=true\n",
    );
  });
});

asOrdinaryUser("the built-in quiet list", (test) => {
  test("Python and pytest run on a read-only mount, and their caches block nothing", async (install) => {
    const flags = ["-c", "c", ...(await pythonProject(install))];
    const script = `${PYTHON} -c 'import herons' && ${PYTEST}`;
    const run = await install.bash(script, "--fail-on-denial", ...flags);
    assert.deepEqual([run.status, run.stderr], [0, ""]);
    assert.match(run.stdout, /^1 passed/m);
    const recorded = denied({ denials: await install.json("denials", "c") });
    assert.ok(recorded.includes("/workspace/__pycache__ quiet"), recorded.join());
    assert.match(recorded.join("\n"), /^\/workspace\/(\.pytest_cache|pytest-cache-).* quiet$/m);
    assert.deepEqual(blocking(await install.result("echo >>herons.py", ...flags)), [
      "/workspace/herons.py",
    ]);
  });

  test("it has Cargo's locks that may fail, and not those that end a build", async (install) => {
    await makeFiles(install, { "app/target/debug/old": "", "app/.cargo/old": "" });
    const harmless = [".cargo/.package-cache", ".cargo/.global-cache", "target/.rustc_info.json"];
    const fatal = ["Cargo.lock", "target/debug/.cargo-lock"];
    const script = `for file in ${[...harmless, ...fatal].join(" ")}; do echo >$file; done`;
    assert.deepEqual(denied(await install.result(script, "--mount", "app:/workspace")), [
      ...harmless.map((file) => `/workspace/${file} quiet`),
      ...fatal.map((file) => `/workspace/${file}`),
    ]);
  });

  test("an environment adds to it, or drops it", async (install) => {
    const flags = await pythonProject(install);
    const script = `${PYTHON} -c 'import herons'; getent hosts telemetry.nextjs.org app.test`;
    const under = async (text) =>
      denied(await install.result(script, ...flags, ...environment(install, text)));
    const own = 'quiet = ["app.test"]\n';
    assert.deepEqual(await under(`[boundary]\n${own}`), [
      "/workspace/__pycache__ quiet",
      "telemetry.nextjs.org quiet",
      "app.test quiet",
    ]);
    assert.deepEqual(await under(NO_DEFAULTS + own), [
      "/workspace/__pycache__",
      "telemetry.nextjs.org",
      "app.test quiet",
    ]);
  });

  test("env check prints it, unless it is dropped", async (install) => {
    const check = async (text) => {
      const result = await install.run(["env", "check", install.write("env.toml", text)]);
      assert.equal(result.status, 0, result.stderr);
      return result.stdout;
    };
    assert.match(
      await check(""),
      /quiet by default .*\*\*\/__pycache__\/\*\*.*telemetry\.nextjs\.org/,
    );
    assert.doesNotMatch(await check(NO_DEFAULTS), /quiet|__pycache__/);
  });
});

asOrdinaryUser("--quiet-denial", (test) => {
  const QUIET = ["--quiet-denial", "*.stats.test", "--quiet-denial", "/workspace/logs/**"];
  const ATTEMPTS = "getent hosts eu.stats.test; mkdir logs; true";
  const QUIETED = ["eu.stats.test quiet", "/workspace/logs quiet"];
  const OTHERS = "getent hosts app.test; mkdir dist; true";

  test("quiets a host and a path for exec, and stays with that conversation alone", async (install) => {
    const flags = await pythonProject(install);
    const strictly = (script, ...more) => install.bash(script, "--fail-on-denial", ...more);
    assert.equal((await strictly(ATTEMPTS, "-c", "c", ...flags)).status, 123);
    const quiet = await strictly(ATTEMPTS, "-c", "c", ...QUIET);
    assert.equal(quiet.status, 0);
    assert.doesNotMatch(quiet.stderr, /^carrel:/m);

    await install.run(["stop"]);
    assert.deepEqual(denied(await install.result(ATTEMPTS, "-c", "c")), QUIETED);
    assert.equal((await install.host("ls -d app/logs")).stdout, "");
    assert.deepEqual(denied(await install.result(OTHERS, "-c", "c")), [
      "app.test",
      "/workspace/dist",
    ]);
    assert.equal((await strictly(ATTEMPTS, "-c", "other", ...flags)).status, 123);
  });

  test("quiets them for mcp", async (install) => {
    const mcp = await connect(install, [...(await pythonProject(install)), ...QUIET]);
    const quiet = await mcp.call("bash", { command: ATTEMPTS });
    assert.deepEqual(denied(quiet.structuredContent), QUIETED);
    assert.doesNotMatch(quiet.text, /blocked/);
    assert.deepEqual(denied(await mcp.bash(OTHERS)), ["app.test", "/workspace/dist"]);
  });

  test("refuses a URL before anything is made", async (install) => {
    const result = await install.bash("true", "-c", "c", "--quiet-denial", "https://app.test/");
    assertRefused(result, 125, "invalid_request", /app\.test/);
    assert.deepEqual(await install.json("ls"), []);
  });
});
