package nodes

import (
	"net/http"
	"time"
)

// Profiles has each profile by its name.
var Profiles = map[string]Profile{
	"Besu": Besu, "Nethermind": Nethermind, "reth": Reth, "reth --minimal": RethMinimal, "Erigon": Erigon,
	"Alchemy": Alchemy, "Infura": Infura, "QuickNode": QuickNode,
}

// The wordings below are not yet confirmed from each node's source.

// Besu keeps 512 states, and answers for older ones as if they were empty.
var Besu = Profile{
	Version: "besu/v25.11.0/linux-x86_64/openjdk-java-21",
	States: History{Keeps: 512, Gone: Reply{Result: "null"}, ByMethod: map[string]Reply{
		"eth_getTransactionCount":  {Result: `"0x0"`},
		"debug_traceBlockByHash":   {Result: "[]"},
		"debug_traceBlockByNumber": {Result: "[]"},
	}},
	NoMethod:    Reply{Code: -32604, Message: "Method not enabled"},
	Tracers:     map[string][]string{"callTracer": nil, "prestateTracer": {"diffMode"}},
	NoTracer:    Reply{Code: -32602, Message: "Invalid transaction trace params"},
	Connections: 80,
	Batch:       Limit{1024, Reply{Code: -32005, Message: "Number of requests exceeds max batch size"}},
}

// Nethermind keeps 64 states, and runs as many traces as it has processors, here two.
var Nethermind = Profile{
	Version:  "Nethermind/v1.36.0+31cb81b7/linux-x64/dotnet10.0.1",
	States:   History{Keeps: 64, Gone: Reply{Code: -32002, Message: "No state available for block {number} ({hash})"}},
	NoMethod: Reply{Code: -32600, Message: "The method '{method}' is found but the namespace 'debug' is disabled"},
	Tracers:  map[string][]string{"callTracer": nil, "prestateTracer": {"diffMode"}},
	NoTracer: Reply{Code: -32603, Message: "Internal error"},
	Batch:    Limit{1024, Reply{Code: -32005, Message: "Batch size limit exceeded"}},
	Traces:   Limit{2, Reply{Code: -32005, Message: "Too many requests"}},
}

// Reth is reth --full.
var Reth = reth(10_064)

// RethMinimal is reth --minimal, which keeps 64 blocks' receipts.
var RethMinimal = reth(64)

func reth(receipts uint64) Profile {
	return Profile{
		Version:     "reth/v1.10.0/x86_64-unknown-linux-gnu",
		States:      History{Keeps: 10_064, Gone: Reply{Code: -32603, Message: "state at block #{number} is pruned"}},
		Receipts:    History{Keeps: receipts, Gone: Reply{Result: "null"}},
		NoMethod:    Reply{Code: -32601, Message: "Method not found"},
		Tracers:     map[string][]string{"callTracer": nil, "prestateTracer": {"diffMode", "disableCode", "disableStorage"}},
		NoTracer:    Reply{Code: -32603, Message: "JS Tracer is not enabled"},
		Connections: 500,
	}
}

// Erigon is Erigon 3 with --prune.mode=full.
var Erigon = Profile{
	Version:  "erigon/3.3.0/linux-amd64/go1.25.4",
	States:   History{Keeps: 100_000, Gone: Reply{Code: -32000, Message: "old data not available due to pruning"}},
	NoMethod: Reply{Code: -32601, Message: "the method {method} does not exist/is not available"},
	Tracers:  map[string][]string{"callTracer": nil, "prestateTracer": {"diffMode", "disableCode", "disableStorage"}},
	NoTracer: Reply{Code: -32000, Message: "ReferenceError: {tracer} is not defined"},
	Batch:    Limit{100, Reply{Code: -32000, Message: "batch limit 100 exceeded (can increase by --rpc.batch.limit)"}},
}

// Alchemy takes no debug_ call in a batch, and 20 calls in one over WebSocket.
var Alchemy = Profile{
	Batch:        Limit{1000, Reply{Code: -32600, Message: "Batch is too large"}},
	SocketBatch:  Limit{20, Reply{Code: -32600, Message: "Batch is too large"}},
	BatchedDebug: Reply{Code: -32600, Message: "{method} is not supported in batch requests"},
}

// Infura limits the calls in a second.
var Infura = Profile{
	Rate:       Limit{500, Reply{Code: -32005, Message: "Too Many Requests", Status: http.StatusTooManyRequests}},
	RatePeriod: time.Second,
}

// QuickNode limits the calls in a minute.
var QuickNode = Profile{
	Rate:       Limit{3000, Reply{Code: -32008, Message: "3000/minute request limit reached", Status: http.StatusTooManyRequests}},
	RatePeriod: time.Minute,
}
