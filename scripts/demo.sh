#!/usr/bin/env bash
# Shows the main job, in a state folder of its own. Usage: demo.sh FOLDER_WITH_CARREL
set -euo pipefail
PATH=$1:$PATH
examples=$(readlink -f "$(dirname "$0")/../examples")
unset CARREL_URL CARREL_ENV
CARREL_HOME=$(mktemp -d /var/tmp/carrel-demo-XXXXXX)
export CARREL_HOME
project=$(mktemp -d /var/tmp/carrel-demo-XXXXXX)
trap 'carrel stop; chmod -R u+rwX "$CARREL_HOME"; rm -rf "$CARREL_HOME" "$project"' EXIT

heading() { printf '\n# %s\n' "$*"; }

show() {
  echo "\$ $1"
  eval "$1"
}

must_fail() {
  status=0
  show "$1" || status=$?
  if ((status == 0)); then
    echo "demo: that should have failed" >&2
    exit 1
  fi
}

carrel doctor >/dev/null || carrel doctor

heading "An agent works on a private copy of a project. The agent is a script: no model is asked."
cd "$project"
cp "$examples"/scripted-agent/{agent.sh,VERSION} .
sed 's/^target = .*/&\nmode = "review"/' "$examples/scripted-agent/agent.toml" >agent.toml
show "carrel run -c release -e agent.toml 'Raise the version to 1.1.'" </dev/null

heading "The project is as it was, until you have read the changes and applied them."
show "cat VERSION"
show "carrel diff release"
show "carrel apply release"
show "cat VERSION"

heading "A mistake costs nothing."
show "carrel exec -c release -- sh -c 'rm -r /project/*'" </dev/null
show "carrel discard release"
show "ls"

heading "Write a program in the conversation 'first', then compile and run it there."
show "carrel exec -c first -- tee primes.c >/dev/null" <<'EOF'
#include <stdio.h>

int main(void) {
  int count = 0;
  for (int n = 2; n < 100000; n++) {
    int divisor = 2;
    while (divisor * divisor <= n && n % divisor != 0) divisor++;
    count += divisor * divisor > n;
  }
  printf("%d primes below 100000\n", count);
}
EOF
exec </dev/null
show "carrel exec -c first -- bash -c 'gcc -O2 primes.c -o primes && ./primes'"

heading "It is still there on the next call, even after the daemon has stopped."
show "carrel stop"
show "carrel exec -c first -- ./primes"

heading "Another conversation cannot see it, and neither can see this machine's files."
must_fail "carrel exec -c second -- ls primes"
must_fail "carrel exec -c first -- ls $CARREL_HOME"

heading "An agent reaches the same sandbox over MCP."
cat >"$CARREL_HOME/requests" <<'EOF'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"bash","arguments":{"command":"./primes"}}}
EOF
tail -n 1 "$CARREL_HOME/requests"
show "carrel mcp -c first | tail -n 1" <"$CARREL_HOME/requests"

heading "The first agent again, with a read-only mount, so that its write is denied."
cd "$examples/scripted-agent"
must_fail "carrel run -c third -e agent.toml 'Raise the version to 1.1.'"
echo "The agent ended its turn as usual, but carrel run exited with status $status."

heading "All four conversations:"
show "carrel ls"

heading "To give your agent a sandbox, run ./dev install, and then:"
echo "carrel harness install claude"
echo "carrel run -c fix --harness claude --mount .:/workspace:review 'Make the tests pass.'"
echo "carrel diff fix"
