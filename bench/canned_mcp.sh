#!/bin/bash
# The MCP server of a harness that runs without Carrel. It lists the tools in $HOME/tools.json, and
# gives every call one answer. One in Node would add its own start to the peer's time.
while IFS= read -r request; do
  [[ $request =~ \"id\":(\"[^\"]*\"|[0-9]+) ]] || continue
  id=${BASH_REMATCH[1]}
  case $request in
    *'"method":"initialize"'*)
      [[ $request =~ \"protocolVersion\":\"[^\"]*\" ]]
      answer='"result":{'${BASH_REMATCH[0]}',"capabilities":{"tools":{}},"serverInfo":{"name":"canned","version":"1"}}'
      ;;
    *'"method":"tools/list"'*) answer='"result":'$(<"$HOME/tools.json") ;;
    *'"method":"tools/call"'*) answer='"result":{"content":[{"type":"text","text":"No sandbox."}]}' ;;
    *) answer='"error":{"code":-32601,"message":"no such method"}' ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done
