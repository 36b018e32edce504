// Notebook cells on real kernels, at each door. Installing takes a while, so all share one daemon.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { fileURLToPath } from "node:url";

import * as sdk from "@e2b/code-interpreter";

import { assertRefused, cannotRun, Install, ORDINARY, until } from "../e2e/support/install.mjs";
import { connect } from "../e2e/support/mcp.mjs";
import { startModel } from "../e2e/support/model.mjs";
import { assertError, Client, collect, eventsOf } from "../e2e/support/server.mjs";
import { KEY, mirror, REMOVE_BUNDLES } from "../harness/support/rig.mjs";
import { Rig } from "./support/sdk.mjs";

const OBSTACLE = process.arch === "x64" ? "" : "the interpreter is pinned for x86-64 only";
const PATIENT = { timeout: 400_000 * Number(process.env.CARREL_TEST_SLOWDOWN ?? 1) };
const PNG = /^iVBORw0KGgo/;
const CSV = "month,sales\njan,3\nfeb,5\n";
const PLOT = "import matplotlib.pyplot as plt, numpy as np, pandas as pd\n";
const GONE = /the variables of earlier cells are gone/;

describe("the code interpreter, as a user", () => {
  const install = OBSTACLE ? null : new Install(ORDINARY);
  let rig, api, shared, uninstalled;
  const test = (name, body) =>
    it(name, PATIENT, (t) => (OBSTACLE ? cannotRun(t, OBSTACLE) : body(t)));
  const cell = (id, code, more) =>
    api.ok("POST", `/v1/conversations/${id}/code`, { code, ...more });
  const valueOf = async (sandbox, code, options) => {
    const { text, error } = await sandbox.runCode(code, options);
    assert.equal(error, undefined, error?.traceback);
    return text;
  };
  const chartOf = async (code) => {
    const { results, error } = await shared.runCode(`${PLOT}${code}\nplt.show()`);
    assert.equal(error, undefined, error?.traceback);
    assert.match(results[0].png, PNG);
    return results[0].chart;
  };
  async function sandboxFor(t, options) {
    const sandbox = await sdk.Sandbox.create(options);
    t.after(() => sandbox.kill());
    return sandbox;
  }

  before(async () => {
    if (OBSTACLE) return;
    install.cleanUps.push(() => install.host(REMOVE_BUNDLES));
    rig = await new Rig(install, sdk).serve();
    api = rig.server.admin;
    uninstalled = {
      template: await sdk.Sandbox.create().catch((error) => error),
      tools: await (await connect(install)).tools(),
      cell: await api.call("POST", `${await api.conversation("early")}/code`, { code: "1" }),
    };
    const env = await mirror(install, "interpreter");
    const installed = await install.run(["interpreter", "install"], { env });
    assert.equal(installed.status, 0, installed.stderr);
    shared = await sdk.Sandbox.create({ timeoutMs: 3_000_000, envs: { OWN: "the sandbox's" } });
  }, PATIENT);
  after(() => install?.close(), PATIENT);

  test("before it is installed, nothing offers it, and each refusal names the command", () => {
    assert.match(uninstalled.template.message, /carrel interpreter install/);
    assert.equal(uninstalled.tools.run_code, undefined);
    assert.match(uninstalled.cell.body.error.hint, /carrel interpreter install/);
  });

  test("a package with another hash installs nothing, and leaves the earlier bundle", async () => {
    const env = await mirror(install, "interpreter", (_, bytes) => bytes.subarray(1));
    assertRefused(
      await install.run(["interpreter", "install"], { env }),
      1,
      "io_error",
      /its hash differs/,
    );
    assert.deepEqual(
      (await install.json("bundle", "ls")).map(({ name }) => name),
      ["code-interpreter"],
    );
  });

  test("runCode keeps variables, counts cells, and calls back with each output", async (t) => {
    const sandbox = await sandboxFor(t);
    assert.equal((await sandbox.runCode("x = 20")).executionCount, 1);
    const seen = [];
    const keep = (kind, key) => (output) => seen.push([kind, output[key]]);
    const callbacks = {
      onStdout: keep("out", "line"),
      onStderr: keep("err", "line"),
      onResult: keep("result", "text"),
      onError: keep("error", "name"),
    };
    const ran = await sandbox.runCode(
      "import sys; print('a', flush=True); print('b', file=sys.stderr, flush=True); x + 22",
      callbacks,
    );
    assert.deepEqual(
      [ran.text, ran.executionCount, ran.logs],
      ["42", 2, { stdout: ["a\n"], stderr: ["b\n"] }],
    );
    assert.deepEqual(
      [ran.results[0].formats(), JSON.parse(JSON.stringify(ran)).results],
      [[], [{ text: "42" }]],
    );
    const { error } = await sandbox.runCode("def f(): return 1 / 0\nf()", callbacks);
    assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
    assert.match(error.traceback, /return 1 \/ 0/);
    assert.ok(!error.traceback.includes("\x1b"));
    assert.deepEqual(seen, [
      ["out", "a\n"],
      ["err", "b\n"],
      ["result", "42"],
      ["error", "ZeroDivisionError"],
    ]);
    assert.equal(await valueOf(await sdk.Sandbox.connect(sandbox.sandboxId), "x"), "20");
    await sandbox.pause();
    assert.equal(await valueOf(await sandbox.connect(), "x"), "20");
  });

  test("output comes while the cell runs, and text of any script arrives whole", async () => {
    const code =
      "import os, time; print('ready', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)\n'went'";
    assert.equal(
      await valueOf(shared, code, { onStdout: () => shared.files.write("go", "") }),
      "went",
    );
    const { logs } = await shared.runCode("print('é漢😀' * 100_000, end='')");
    assert.ok(logs.stdout.join("") === "é漢😀".repeat(100_000));
  });

  test("commands and cells share their Python, files and variables, and a cell's own variables end with it", async () => {
    const inCommand = await shared.commands.run(
      "python3 -c 'import sys, pandas; print(sys.prefix)' | tee prefix",
    );
    assert.equal(
      await valueOf(shared, "import sys; open('prefix').read().strip() == sys.prefix"),
      "True",
      inCommand.stdout,
    );
    for (const [language, code] of [
      ["python", "import os; print(os.environ['OWN'], os.environ.get('ONE', '-'))"],
      ["bash", 'echo "$OWN" "${ONE:--}"'],
      ["js", 'console.log(process.env.OWN, process.env.ONE ?? "-")'],
    ]) {
      const printed = async (envs) =>
        (await shared.runCode(code, { language, envs })).logs.stdout.join("").trim();
      assert.equal(await printed({ OWN: "a'\"$b", ONE: "1" }), "a'\"$b 1", language);
      assert.equal(await printed(), "the sandbox's -", language);
    }
    await shared.runCode("os.environ['ONE'] = 'earlier'");
    await shared.runCode("pass", { envs: { ONE: "1" } });
    assert.equal(await valueOf(shared, "os.environ.pop('ONE')"), "earlier");
  });

  test("bash, JavaScript and TypeScript keep their state, and report errors", async () => {
    await shared.runCode("n=4", { language: "bash" });
    assert.match(
      (await shared.runCode("echo $((n * n))", { language: "bash" })).logs.stdout.join(""),
      /^16/,
    );
    assert.equal((await shared.runCode("(exit 3)", { language: "bash" })).error.value, "3");
    await shared.runCode("const n = await Promise.resolve(5)", { language: "javascript" });
    assert.equal(await valueOf(shared, "n * n", { language: "javascript" }), "25");
    assert.equal(
      (await shared.runCode("null.x", { language: "javascript" })).error.name,
      "TypeError",
    );
    assert.equal(
      await valueOf(shared, 'require("fs").existsSync("/tmp")', { language: "js" }),
      "true",
    );
    assert.equal(await valueOf(shared, "const t: number = 7; t", { language: "ts" }), "7");
    await rig.refused(
      shared.runCode("1", { language: "cobol" }),
      "NotFoundError",
      /no kernel for 'cobol'; there is bash, javascript/,
    );
  });

  test("a bash cell runs as it is written, and says when it fails or its shell has gone", async () => {
    const bash = (code, more) => shared.runCode(code, { language: "bash", ...more });
    const { logs } = await bash(
      "kept=1; cd /tmp; echo \"a!b\"; read x; cat <<'EOF'\n\tc\nEOF\necho d >&2",
    );
    assert.deepEqual([logs.stdout.join(""), logs.stderr], ["a!b\n\tc\n", ["d\n"]]);
    assert.match((await bash('echo "oops')).logs.stderr.join(""), /unexpected EOF/);
    for (const code of ["sleep 600; kept=2", "yes", "while :; do :; done"])
      await rig.refused(bash(code, { timeoutMs: 300 }), "TimeoutError");
    assert.deepEqual((await bash("echo $kept $PWD")).logs, { stdout: ["1 /tmp\n"], stderr: [] });
    assert.match((await bash("set -e\nfalse")).error.value, /exited with status 1 .* are gone/);
    assert.deepEqual((await bash("echo $kept $PWD")).logs.stdout, ["/home/user\n"]);
  });

  test("seaborn's groups have the legend's names, and a grouped table has its index", async () => {
    const frame =
      "import seaborn as sns; t = pd.DataFrame({'g': list('aaabb'), 'x': [1, 2, 3, 1, 2], 'y': [1, 2, 3, 7, 8], 'c': 'all'})\n";
    const elementsOf = async (plot) => (await chartOf(`${frame}sns.${plot}`)).elements;
    const counts = await elementsOf("histplot(t, x='y', hue='g', bins=1)");
    assert.deepEqual(Object.fromEntries(counts.map(({ group, value }) => [group, value])), {
      a: 3,
      b: 2,
    });
    for (const kind of ["scatterplot", "lineplot"]) {
      const series = await elementsOf(`${kind}(t, x='x', y='y', hue='g')`);
      assert.deepEqual(
        series.map(({ label, points }) => [label, points.map(([, y]) => y)]),
        [
          ["a", [1, 2, 3]],
          ["b", [7, 8]],
        ],
        kind,
      );
    }
    const boxes = await elementsOf("boxplot(t, x='c', y='y', hue='g')");
    assert.deepEqual(
      boxes.map(({ label, median }) => [label, median]),
      [
        ["all, a", 2],
        ["all, b", 7.5],
      ],
    );
    assert.deepEqual(
      (await elementsOf("pointplot(t, x='g', y='y')")).map(({ points }) => points),
      [
        [
          ["a", 2],
          ["b", 7.5],
        ],
      ],
    );
    assert.equal((await chartOf(`${frame}sns.violinplot(t, x='g', y='y')`)).type, "unknown");
    assert.deepEqual((await shared.runCode("t.groupby('g')[['y']].sum()")).results[0].data, {
      g: ["a", "b"],
      y: [6, 15],
    });
  });

  test("a kernel that the sandbox has is found by its language", async (t) => {
    const sandbox = await sandboxFor(t);
    const argv = ["python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"];
    const spec = { argv, language: "Snake", display_name: "Snake", env: { KIND: "own" } };
    await sandbox.files.write(
      ".local/share/jupyter/kernels/other/kernel.json",
      JSON.stringify(spec),
    );
    assert.equal(
      await valueOf(sandbox, "__import__('os').environ['KIND']", { language: "snake" }),
      "own",
    );
  });

  test("contexts are made, listed, restarted and removed, each with its own variables and directory", async (t) => {
    const sandbox = await sandboxFor(t);
    const context = await sandbox.createCodeContext({ cwd: "/tmp" });
    assert.deepEqual(await sandbox.listCodeContexts(), [
      { id: context.id, language: "python", cwd: "/tmp" },
      { id: "python", language: "python", cwd: "/home/user" },
    ]);
    const look = "import os; os.getcwd(), 'x' in dir()";
    await sandbox.runCode("x = 1", { context });
    assert.deepEqual(
      [await valueOf(sandbox, look, { context }), await valueOf(sandbox, look)],
      ["('/tmp', True)", "('/home/user', False)"],
    );
    await sandbox.restartCodeContext(context);
    assert.equal(await valueOf(sandbox, look, { context }), "('/tmp', False)");
    await sandbox.removeCodeContext(context.id);
    await rig.refused(sandbox.runCode("1", { context }), "NotFoundError", /there is no context/);
    await rig.refused(
      sandbox.createCodeContext({ cwd: "/none" }),
      "NotFoundError",
      /no folder '\/none'/,
    );
    assert.equal((await sandbox.listCodeContexts()).length, 1);
  });

  test("a template from the interpreter's has its libraries, and its cells have its user", async (t) => {
    const template = sdk
      .Template()
      .fromTemplate("code-interpreter-v1")
      .setUser("root")
      .runCmd("python3 -c 'import pandas; print(7)' >/seven");
    await sdk.Template.build(template, "own");
    const sandbox = await sdk.Sandbox.create("own");
    t.after(() => sandbox.kill());
    assert.equal(
      await valueOf(sandbox, "import os; os.getuid(), int(open('/seven').read())"),
      "(0, 7)",
    );
  });

  test("a cell needs the sandbox's access token", async () => {
    const headers = { "e2b-sandbox-id": shared.sandboxId, "e2b-sandbox-port": "49999" };
    assert.equal(
      (await rig.request("POST", "/execute", { headers, body: '{"code": "1"}' })).status,
      401,
    );
  });

  test("results come in each rich form", async () => {
    const { results } = await shared.runCode(`${PLOT}from IPython.display import *
from PIL import Image as Picture
display(HTML("<b>a</b>"), Markdown("*a*"), Latex("$a$"), JSON({"id": 1}), Javascript("a()"), SVG("<svg/>"), Picture.new("RGB", (2, 2)))
display({"application/pdf": "JVBERg==", "text/x-own": "a"}, raw=True)
pd.DataFrame({"a": [1, 2], "b": [0.5, np.nan], "c": pd.to_datetime(["2020-01-02", None])})`);
    assert.deepEqual(
      results.map((each) => each.formats().join()),
      ["html", "markdown", "latex", "json", "javascript", "svg", "png,jpeg", "pdf", "html,data"],
    );
    assert.deepEqual(
      [results[0].html, results[3].json, results[7].raw.extra],
      ["<b>a</b>", { id: 1 }, { "text/x-own": "a" }],
    );
    assert.deepEqual(results.map((each) => each.isMainResult).indexOf(true), 8);
    assert.deepEqual(results[8].data, {
      a: [1, 2],
      b: [0.5, null],
      c: ["2020-01-02T00:00:00", null],
    });
  });

  test("a line chart has its points, labels, units and scales", async () => {
    const line =
      await chartOf(`plt.plot([1, 2], [10, 100], label="a"); plt.plot([1, 2], [3, np.nan]); plt.axhline(5)
plt.title("T"); plt.xlabel("Time (s)"); plt.ylabel("Height [m]"); plt.yscale("log"); plt.xticks([1, 2], ["one", "two"])`);
    assert.deepEqual(
      [
        line.type,
        line.title,
        line.x_label,
        line.x_unit,
        line.y_unit,
        line.x_scale,
        line.y_scale,
        line.x_ticks,
        line.x_tick_labels,
      ],
      ["line", "T", "Time (s)", "s", "m", "linear", "log", [1, 2], ["one", "two"]],
    );
    assert.deepEqual(line.elements, [
      {
        label: "a",
        points: [
          [1, 10],
          [2, 100],
        ],
      },
      {
        label: "Line 1",
        points: [
          [1, 3],
          [2, null],
        ],
      },
    ]);
    const days = "pd.date_range('2020-01-01', periods=3)";
    for (const plot of [`plt.plot(${days}, [1, 2, 3])`, `pd.Series([1, 2, 3], ${days}).plot()`]) {
      const { x_scale, elements } = await chartOf(plot);
      assert.deepEqual(
        [x_scale, elements[0].points[1]],
        ["datetime", ["2020-01-02T00:00:00", 2]],
        plot,
      );
    }
    const named = await chartOf("plt.plot(['a', 'b'], [1, 2])");
    assert.deepEqual(
      [named.x_scale, named.elements[0].points],
      [
        "categorical",
        [
          ["a", 1],
          ["b", 2],
        ],
      ],
    );
  });

  test("scatter, bar, pie and box charts have their data, and several make a superchart", async () => {
    const scatter = await chartOf(
      "plt.scatter([1, 2], [3, 4], c=[1, 2], label='s'); plt.colorbar()",
    );
    assert.deepEqual(
      [scatter.type, scatter.elements],
      [
        "scatter",
        [
          {
            label: "s",
            points: [
              [1, 3],
              [2, 4],
            ],
          },
        ],
      ],
    );
    const bars = [
      { label: "a", group: "n", value: 3 },
      { label: "b", group: "n", value: 5 },
    ];
    for (const plot of [
      "plt.bar(['a', 'b'], [3, 5], label='n')",
      "plt.barh(['a', 'b'], [3, 5], label='n')",
      "pd.DataFrame({'n': [3, 5]}, ['a', 'b']).plot.bar()",
    ]) {
      const { type, elements } = await chartOf(plot);
      assert.deepEqual([type, elements], ["bar", bars], plot);
    }
    const pie = await chartOf("plt.pie([1, 3], labels=['a', 'b'])");
    assert.deepEqual(
      [pie.type, pie.elements],
      [
        "pie",
        [
          { label: "a", angle: 90, radius: 1 },
          { label: "b", angle: 270, radius: 1 },
        ],
      ],
    );
    for (const more of ["", "patch_artist=True", "orientation='horizontal'"]) {
      const box = await chartOf(
        `plt.boxplot([[1, 2, 3, 4, 5], [1, 2, 3, 4, 50]], tick_labels=['a', 'b'], ${more})`,
      );
      const quartiles = { min: 1, first_quartile: 2, median: 3, third_quartile: 4 };
      assert.deepEqual(
        [box.type, box.elements],
        [
          "box_and_whisker",
          [
            { label: "a", ...quartiles, max: 5, outliers: [] },
            { label: "b", ...quartiles, max: 4, outliers: [50] },
          ],
        ],
        more,
      );
    }
    const both = await chartOf(
      "f, (a, b) = plt.subplots(2); f.suptitle('All'); a.plot([1, 2]); b.imshow([[1]])",
    );
    assert.deepEqual(
      [both.type, both.title, both.elements.map(({ type }) => type)],
      ["superchart", "All", ["line", "unknown"]],
    );
  });

  test("after a cell that never ends, prints without end, asks for input or gives 100 MiB, the next one runs", async (t) => {
    const sandbox = await sandboxFor(t);
    await sandbox.runCode("x = 1");
    for (const code of ["while True: pass", "while True: print('x' * 100)"]) {
      await rig.refused(sandbox.runCode(code, { timeoutMs: 500 }), "TimeoutError");
      assert.equal(await valueOf(sandbox, "x"), "1");
    }
    assert.equal((await sandbox.runCode("input()")).error.name, "StdinNotImplementedError");
    const huge = await sandbox.runCode("from IPython.display import HTML; HTML('x' * (100 << 20))");
    assert.deepEqual(huge.results, []);
    assert.match(
      huge.logs.stderr.join(""),
      /^carrel: a result is left out, since a cell can give at most 16 MiB/,
    );
    const many = await sandbox.runCode(
      "for _ in range(3): display({'application/json': [0] * 150_000}, raw=True)",
    );
    assert.deepEqual(
      [many.results.length, /400,000 values/.test(many.logs.stderr.join(""))],
      [2, true],
    );
    const long = await sandbox.runCode("print('x' * (5 << 20))");
    assert.match(long.logs.stderr.join(""), /printed over 4 MiB/);
    assert.equal(await valueOf(sandbox, "x"), "1");
  });

  test("killing the sandbox during a cell gives the SDK's own error", async () => {
    const sandbox = await sdk.Sandbox.create();
    const running = sandbox.runCode("print(1, flush=True)\nwhile True: pass", {
      onStdout: () => sandbox.kill(),
    });
    await rig.refused(running, "TimeoutError", /killed/);
  });

  test("conversations from one warm pool share no variable, file or random state", async (t) => {
    const isWarm = async (sandbox) =>
      (await valueOf(sandbox, "'pandas' in __import__('sys').modules")) === "True";
    const warmOne = (envs) =>
      until("a warm kernel comes", async () => {
        const sandbox = await sandboxFor(t, { envs });
        return (await isWarm(sandbox)) && sandbox;
      });
    const look =
      "import os, random, numpy; ('x' in dir(), os.path.exists('/tmp/x'), os.environ.get('WHO'), os.getcwd())";
    const draw = "random.random(), numpy.random.random()";
    const first = await warmOne({ WHO: "first" });
    assert.equal(await valueOf(first, look), "(False, False, 'first', '/home/user')");
    await valueOf(first, "x = 1; open('/tmp/x', 'w').close()");
    const second = await warmOne();
    assert.equal(await valueOf(second, look), "(False, False, None, '/home/user')");
    const numbers = `${await valueOf(first, draw)}${await valueOf(second, draw)}`.match(
      /[\d.e-]+/g,
    );
    assert.equal(new Set(numbers).size, 4);
    // A variable that a library reads as it loads needs a kernel that has not loaded it yet.
    assert.equal(await isWarm(await sandboxFor(t, { envs: { OMP_NUM_THREADS: "1" } })), false);
  });

  test("over HTTP, a cell has its outputs, denials and timeout, whole or as events", async () => {
    const path = await api.conversation("http");
    const first = await cell("http", "x = 1; print('a'); x + 1");
    assert.deepEqual(first.outputs, [
      { type: "stdout", text: "a\n" },
      { type: "result", main: true, data: { "text/plain": "2" } },
    ]);
    const denied = await cell(
      "http",
      "import socket\ntry: socket.create_connection(('app.test', 80))\nexcept OSError: pass",
    );
    assert.deepEqual(
      denied.denials.map(({ target }) => target),
      ["app.test"],
    );
    assert.match(denied.remarks.join(), /carrel allow http app\.test/);
    const slow = await cell("http", "import time; time.sleep(600)", { timeout_ms: 300 });
    assert.deepEqual(
      [slow.timed_out, slow.kernel_lost, slow.denials, slow.outputs.at(-1).name],
      [true, false, [], "TimeoutError"],
    );
    const headers = { accept: "text/event-stream" };
    const events = eventsOf(
      await api.fetch(
        "POST",
        `${path}/code`,
        { code: "print(x, flush=True); time.sleep(600)" },
        { headers },
      ),
    );
    assert.deepEqual((await events.next()).value.data, { type: "stdout", text: "1\n" });
    assertError(
      await api.call("POST", `${path}/code`, { code: "x = 2", timeout_ms: 100 }),
      409,
      "conflict",
      /still running/,
    );
    await api.ok("POST", `${path}/code/contexts/python/interrupt`);
    assert.deepEqual(
      (await collect(events)).map(({ event, data }) => [event, data.name]),
      [
        ["exception", "KeyboardInterrupt"],
        ["end", undefined],
      ],
    );
    assertError(
      await api.call("POST", `${path}/code`, { code: "#".repeat(2 << 20) }),
      413,
      "too_large",
    );

    const { id } = await api.ok("POST", `${path}/code/contexts`, { language: "bash", cwd: "/tmp" });
    assert.match((await cell("http", "pwd", { context: id })).outputs[0].text, /^\/tmp/);
    await api.ok("DELETE", `${path}/code/contexts/${id}`);
    await api.ok("POST", `${path}/code/contexts/python/restart`);
    assert.deepEqual(await api.ok("GET", `${path}/code/contexts`), {
      contexts: [{ id: "python", language: "python", cwd: "/workspace" }],
    });
    const afresh = await cell("http", "x");
    assert.deepEqual(
      [afresh.outputs[0].name, afresh.remarks, afresh.notices],
      ["NameError", [], []],
    );
  });

  test("a kernel that dies, ignores its interrupt or sleeps is a loss that both audiences are told of", async () => {
    await api.conversation("loss");
    const ignoring = "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass";
    for (const [code, more, cause] of [
      ["import os; os.kill(os.getpid(), 11)", {}, /SIGSEGV/],
      [ignoring, { timeout_ms: 500 }, /did not stop/],
    ]) {
      const lost = await cell("loss", code, more);
      assert.equal(lost.kernel_lost, true);
      assert.match(lost.outputs.at(-1).value, cause);
      for (const audience of ["user", "model"])
        await until(`the ${audience} is told`, async () =>
          cause.test(
            JSON.stringify(
              await api.ok("GET", `/v1/conversations/loss/notices?audience=${audience}`),
            ),
          ),
        );
      assert.match((await cell("loss", "x = 1")).remarks.join(), GONE);
    }
    assert.deepEqual((await cell("loss", "x")).remarks, []);
    await install.json("sleep", "loss");
    const woken = await cell("loss", "x");
    assert.match(woken.remarks.join(), GONE);
    assert.ok(woken.notices.some(({ reason }) => reason === "sandbox_restarted"));
  });

  test("MCP's run_code gives text and pictures, and an environment's own tool of that name stays", async () => {
    const mcp = await connect(install, ["-c", "mcp"]);
    await mcp.call("write_file", { path: "a.csv", content: CSV });
    assert.equal(
      (await mcp.call("run_code", { code: `${PLOT}t = pd.read_csv('a.csv'); int(t.sales.sum())` }))
        .text,
      "8\n",
    );
    const [picture] = (await mcp.call("run_code", { code: "t.plot(); plt.show()" })).content;
    assert.deepEqual([picture.mimeType, PNG.test(picture.data)], ["image/png", true]);
    const failed = await mcp.call("run_code", { code: "t", restart: true });
    assert.deepEqual([failed.isError, /NameError/.test(failed.text)], [true, true]);
    const file = install.write(
      "own.toml",
      '[tools.http.run_code]\ndescription = "Ours"\nurl = "http://127.0.0.1:1/"\ninput_schema = { type = "object" }\n',
    );
    assert.equal(
      (await (await connect(install, ["-e", file])).tools()).run_code.description,
      "Ours",
    );
  });

  test("the real Claude Code loads a CSV in one call, plots it in the next, and its model gets the picture", async (t) => {
    const model = await startModel();
    t.after(() => model.close());
    assert.equal(
      (
        await install.run(["harness", "install", "claude"], {
          env: await mirror(install, "claude"),
        })
      ).status,
      0,
    );
    await install.output(`printf '${CSV}' >a.csv`, "-c", "turn");
    const call = (code) => ({ tool: "run_code", arguments: { code } });
    model.script([
      call(`${PLOT}t = pd.read_csv('a.csv')`),
      call("t.plot(); plt.show()"),
      { say: "Plotted." },
    ]);
    const env = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.url };
    const turn = await install.run(["run", "-c", "turn", "--harness", "claude", "Plot it."], {
      env,
    });
    assert.deepEqual([turn.status, turn.stdout], [0, "Plotted.\n"], turn.stderr);
    const { messages } = model.requests.filter(({ isSide }) => !isSide).at(-1).body;
    const blocks = messages
      .flatMap(({ content }) => content)
      .flatMap(({ content }) => content ?? []);
    assert.match(blocks.find(({ type }) => type === "image").source.data, PNG);
  });

  test("the chat example analyses an uploaded CSV, and returns the chart", async (t) => {
    const model = await startModel();
    t.after(() => model.close());
    const main = fileURLToPath(
      new URL("../../examples/chat-backend/dist/main.js", import.meta.url),
    );
    const env = {
      ...(await rig.server.as("--tenant", "chat")).env,
      MODEL_URL: model.url,
      MODEL_KEY: KEY,
      MODEL_NAME: "claude-sonnet-4-5",
      PORT: "0",
    };
    let printed = "";
    install.spawn([process.execPath, main], { env }).stdout.on("data", (text) => (printed += text));
    const backend = new Client(
      (await until("it listens", () => printed.match(/listening on (\S+)\n/)))[1],
    );
    await backend.ok("PUT", "/chats/a/files/sales.csv", CSV);
    const code = `${PLOT}t = pd.read_csv('sales.csv'); t.plot.bar(); print(t.sales.sum())`;
    model.script([
      { tool: "run_code", arguments: { code } },
      ({ toolResults }) => ({ say: toolResults.at(-1).split("\n")[0] }),
    ]);
    const reply = await backend.ok(
      "POST",
      "/chats/a/messages",
      { text: "Plot it." },
      { headers: { "content-type": "application/json" } },
    );
    assert.deepEqual([reply.text, reply.charts.map((png) => PNG.test(png))], ["8", [true]]);
  });
});
