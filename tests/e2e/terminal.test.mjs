import assert from "node:assert/strict";
import fs from "node:fs";

import { environment, network } from "./support/boundary.mjs";
import { asOrdinaryUser, until } from "./support/install.mjs";
import { connect } from "./support/mcp.mjs";
import { openTerminal } from "./support/terminal.mjs";

asOrdinaryUser("terminals", (test) => {
  test("no command can ask the terminal for its clipboard or title, and a file gets every byte", async (install) => {
    const terminal = openTerminal(install);
    const record = install.path("record");
    terminal.tmux("pipe-pane", `cat >${record}`);
    const asking = String.raw`printf 'a\033]52;c;?\007\033[21t\033[1mb\n'`;
    install.write("ask", `carrel exec "$@" -- sh -c "${asking}; ${asking} >&2"`);
    terminal.type('sh ask; sh ask --tty; sh ask >kept 2>&1; echo do""ne');
    const shown = () => (fs.existsSync(record) ? fs.readFileSync(record, "utf8") : "");
    await until("all three have run", () => shown().includes("done"));
    assert.equal(shown().split("a\x1b[1mb").length - 1, 4);
    assert.ok(!shown().includes("]52;") && !shown().includes("[21t"));
    assert.equal(
      fs.readFileSync(install.path("kept"), "utf8"),
      "a\x1b]52;c;?\x07\x1b[21t\x1b[1mb\n".repeat(2),
    );
  });

  test("shell has resize, Ctrl-C and job control, and restores the terminal", async (install) => {
    const terminal = openTerminal(install);
    const sleeping = () =>
      until(
        "sleep runs",
        async () => (await install.bash("pgrep -x -r S sleep", "-c", "c")).status === 0,
      );
    terminal.type(`saved=$(stty -g); carrel shell -c c`);
    await terminal.shows(/user@carrel:\/workspace\$/);
    terminal.type("stty size; tty; echo hi >/dev/tty");
    await terminal.shows(/^40 150 *\n\/dev\/pts\/0 *\nhi *$/m);

    terminal.tmux("resize-window", "-x", "120", "-y", "50");
    terminal.type('until [ "$(stty size)" = "50 120" ]; do :; done; echo re""sized');
    await terminal.shows(/resized/);

    terminal.type("sleep 600");
    await sleeping();
    terminal.press("C-z");
    await terminal.shows(/Stopped +sleep 600/);
    terminal.type("fg");
    await sleeping();
    terminal.press("C-c");
    await terminal.shows(/\^C *\nuser@/);
    terminal.type('echo "status $?"');
    await terminal.shows(/status 130/);

    terminal.type("exit 7");
    await terminal.shows(/^exit *\n(#|\$|host>)/m);
    terminal.type('echo "left with $?"; [ "$saved" = "$(stty -g)" ] && echo re""stored');
    await terminal.shows(/left with 7 *\nrestored/);
  });

  test("a shell outlives its terminal, and attaching redraws it", async (install) => {
    const first = openTerminal(install);
    first.type("carrel shell -c c");
    await first.shows(/user@carrel/);
    first.type("kept=yes; seq 100; printf '\\033[31mr''ed\\033[m\\n'");
    await first.shows(/^red/m);
    first.close();

    const second = openTerminal(install);
    second.type("saved=$(stty -g); carrel attach c");
    await second.shows(/^99 *\n100 *\nred *\nuser@carrel/m);
    assert.match(second.tmux("capture-pane", "-pe"), /\[(31|38;5;1)mred/);
    assert.match(second.tmux("capture-pane", "-p", "-S", "-200"), /^1\n2\n3$/m);
    second.type("printf '\\033[?1049h\\033[?1000h'; echo \"kept $kept\"");
    await second.shows(/kept yes/);
    const modes = (terminal) => terminal.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}");

    const third = openTerminal(install);
    third.type("carrel attach c");
    await second.shows(/another terminal has attached/);
    await third.shows(/kept yes/);
    assert.deepEqual([modes(second), modes(third)], ["00\n", "11\n"]);
    third.press("C-]");
    await third.shows(/No request is waiting/);
    third.type("d");
    await third.shows(/detached; it runs on/);
    second.type('[ "$saved" = "$(stty -g)" ] && echo re""stored');
    await second.shows(/restored/);
    assert.equal((await install.json("jobs", "c"))[0].state, "running");
  });

  test("a sandbox can neither answer a request nor draw on the question", async (install) => {
    const terminal = openTerminal(install);
    terminal.type(`carrel shell -c c ${environment(install, network()).join(" ")}`);
    await terminal.shows(/user@carrel/);
    // It prints the keys, has the terminal send it reports, and writes over the screen.
    terminal.type(
      "while :; do printf '\\035yes\\r\\033[6n\\033[c\\033[3HFOR''GED'; sleep 0.01; done",
    );
    await terminal.shows(/FORGED/);
    const mcp = await connect(install, ["-c", "c", "--interactive"]);
    const reason = "\x1b[2J\r\n  yes     deny it";
    const asking = mcp.call("request_access", { kind: "network", target: "app.test", reason });
    await terminal.shows(/press Ctrl-\] to answer a request for app\.test/);
    terminal.press("C-]");
    await terminal.shows(/Carrel +c\n[^]*app\.test[^]*\n {2}yes +allow it/);
    await install.output("sleep 0.1", "-c", "c");
    assert.doesNotMatch(terminal.screen(), /FORGED|^ {2}yes +deny it/m);
    assert.equal((await install.json("approvals")).length, 1);
    terminal.type("no");
    assert.match((await asking).text, /denied/i);
    await terminal.shows(/FORGED/);
  });

  test("the caller's own terminal is never passed in", async (install) => {
    const terminal = openTerminal(install);
    const probe =
      "'[ -t 0 ] || [ -t 1 ] || [ -t 2 ] || (: >/dev/tty) 2>/dev/null || echo no\"\"ne'";
    terminal.type(`carrel exec -- sh -c ${probe}`);
    await terminal.shows(/none/);
  });

  test("-t works without a terminal of our own, and loses no output", async (install) => {
    const counted = await install.output("test -t 1 && seq 20000", "-t");
    assert.equal(counted.split("\r\n").length, 20001);
    const typed = await install.run(["exec", "-t", "--", "wc", "-c"], { input: "abc" });
    assert.match(typed.stdout, /3\r\n$/);
    const input = `${"x".repeat(30_000)}\n${"y".repeat(4000)}`;
    await install.run(["exec", "-c", "c", "-t", "--", "sh", "-c", "cat >typed"], { input });
    assert.equal(await install.output("cat typed", "-c", "c"), input);
  });

  test("a command that closes its terminal is not hung up", async (install) => {
    const script = "cat; exec >log 2>&1 </dev/null; sleep 0.2; echo done >/dev/tty";
    assert.equal(await install.output(script, "-t"), "done\r\n");
  });
});
