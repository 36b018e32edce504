import assert from "node:assert/strict";

import { asOrdinaryUser, until } from "./support/install.mjs";
import { openTerminal } from "./support/terminal.mjs";

asOrdinaryUser("terminals", (test) => {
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
