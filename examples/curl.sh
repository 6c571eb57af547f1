#!/bin/sh
# Polls for an address's balance changes: sh curl.sh http://localhost:8545 0xADDRESS
set -eu
url=$1 address=$2

call() {
  curl -sS "$url" -H 'Content-Type: application/json' -d '{"jsonrpc":"2.0","id":1,"method":"'"$1"'","params":'"$2"'}'
}

reply=$(call eth_newStorageUpdateFilter '[{"balance":true},["'"$address"'"]]')
id=$(echo "$reply" | sed -n 's/.*"result":"\(0x[0-9a-f]*\)".*/\1/p')
[ -n "$id" ] || { echo "$reply" >&2; exit 1; }
echo "watching $address"

while sleep 1; do
  call eth_getFilterChanges '["'"$id"'"]' | grep -vF '"result":[]' || true
done
