package jsonrpc

import "strings"

// ReadOnly reports whether a method is known to change nothing, at a node or in
// ethpush. Only such a call may be sent twice, overlap with its neighbours in a
// batch, or have its result dropped. An unknown method is taken to write.
func ReadOnly(method string) bool {
	switch method {
	case "eth_getFilterChanges": // moves the filter
		return false
	case "eth_blobBaseFee", "eth_blockNumber", "eth_call", "eth_chainId", "eth_config", "eth_createAccessList",
		"eth_estimateGas", "eth_feeHistory", "eth_gasPrice", "eth_maxPriorityFeePerGas", "eth_simulateV1", "eth_syncing":
		return true
	}
	return strings.HasPrefix(method, "eth_get") || strings.HasPrefix(method, "net_") || strings.HasPrefix(method, "web3_")
}
