#!/usr/bin/env bash
# An ACP agent with a script in place of a model. Whatever it is asked, it tries to write
# /project/VERSION, and ends its turn as usual even if it could not.
set -euo pipefail

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }

update() {
  printf '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"only","update":{%s}}}\n' "$1"
}

say() { update '"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}'; }

run() {
  update '"sessionUpdate":"tool_call","toolCallId":"call","status":"in_progress","title":"'"$1"'"'
  bash -c "$1" </dev/null >&2 || true
}

# Carrel fails a turn whose agent never listed its tools.
fetch_tools() {
  carrel-guest mcp >/dev/null <<'REQUESTS'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
REQUESTS
}

while read -r request; do
  [[ $request =~ \"id\":([0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  case $request in
    *'"method":"initialize"'*) answer '{"protocolVersion":1}' ;;
    *'"method":"session/new"'*)
      fetch_tools
      answer '{"sessionId":"only"}'
      ;;
    *'denials were not lifted'*)
      say "The version is unchanged, because /project is read-only. Mount it with mode rw, and ask again."
      answer '{"stopReason":"end_turn"}'
      ;;
    *)
      run "echo 1.1 >/project/VERSION"
      run "echo 'Release 1.1' >notes.txt"
      say "I have written the release notes."
      answer '{"stopReason":"end_turn"}'
      ;;
  esac
done
