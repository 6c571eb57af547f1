package nodes

import (
	"net/http"
	"time"
)

// Profiles has each profile by its name. None of these nodes was run: a profile
// has the defaults and replies in the files or pages that its comment names.
// Versions only have the right form.
var Profiles = map[string]Profile{
	"Besu": Besu, "Nethermind": Nethermind, "reth": Reth, "reth --minimal": RethMinimal, "Erigon": Erigon,
	"Alchemy": Alchemy, "Alchemy free": AlchemyFree, "Infura": Infura, "QuickNode": QuickNode,
}

// Besu answers for a state that is gone as if it were empty.
//
// From besu-eth/besu: RpcErrorType, EthGetBalance, EthGetTransactionCount, EthGetProof,
// AbstractDebugTraceBlock, DebugTraceBlockStreamer, DebugTraceTransactionStepFactory and
// StateTraceResult; and its docs of --bonsai-historical-block-limit. Unconfirmed: the
// size of a batch, and the reply to eth_call at a state that is gone.
var Besu = Profile{
	Version: "besu/v25.11.0/linux-x86_64/openjdk-java-21",
	States: History{Keeps: 512, Gone: Reply{Result: "null"}, ByMethod: map[string]Reply{
		"eth_getTransactionCount":  {Result: `"0x0"`},
		"eth_getProof":             {Code: -32000, Message: "World state unavailable"},
		"debug_traceBlockByHash":   {Result: "[]"},
		"debug_traceBlockByNumber": {Result: "[]"},
	}},
	Blocks:      History{Gone: Reply{Code: 4444, Message: "Pruned history unavailable"}},
	NoMethod:    Reply{Code: -32604, Message: "Method not enabled"},
	Tracers:     map[string][]string{"callTracer": nil, prestateTracer: {"diffMode"}},
	NoTracer:    Reply{Code: -32602, Message: "Invalid transaction trace params"},
	Prestate:    PrestateFormat{NoClearedCode: true},
	Connections: 80,
	Batch:       Limit{1024, Reply{Code: -32005, Message: "Number of requests exceeds max batch size"}},
}

// Nethermind runs as many traces as it has processors, here two.
//
// From NethermindEth/nethermind: JsonRpcService, JsonRpcProcessor, IJsonRpcConfig,
// IPruningConfig, ErrorCodes and NativePrestateTracer.
var Nethermind = Profile{
	Version:  "Nethermind/v1.36.0+31cb81b7/linux-x64/dotnet10.0.1",
	States:   History{Keeps: 64, Gone: Reply{Code: -32002, Message: "No state available for block {number} ({hash})"}},
	NoMethod: Reply{Code: -32600, Message: "The method '{method}' is found but the namespace 'Debug' is disabled for n/a."},
	Tracers:  map[string][]string{"callTracer": nil, prestateTracer: {"diffMode"}},
	NoTracer: Reply{Code: -32602, Message: "Tracer '{tracer}' not found"},
	Prestate: PrestateFormat{NoClearedCode: true, NoCodeHash: true, AbsentAccounts: true},
	Batch:    Limit{1024, Reply{Code: -32005, Message: "Batch size limit exceeded", Status: http.StatusServiceUnavailable}},
	Traces:   Limit{2, Reply{Code: -32005, Message: "Too many requests", LoneStatus: http.StatusServiceUnavailable}},
}

// Reth is reth --full, and RethMinimal is reth --minimal.
//
// From paradigmxyz/reth: rpc-eth-types/src/error/mod.rs, args/pruning.rs and the help of
// reth node; and revm-inspectors: tracing/debug.rs and tracing/builder/geth.rs.
// Unconfirmed: which methods say 4444, and the code for an unknown tracer. Left out:
// with --minimal it finds no transaction by its hash.
var Reth, RethMinimal = reth(10_064, 0), reth(64, 10_064)

func reth(receipts, blocks uint64) Profile {
	return Profile{
		Version:  "reth/v1.10.0/x86_64-unknown-linux-gnu",
		States:   History{Keeps: 10_064, Gone: Reply{Code: -32603, Message: "state at block #{number} is pruned"}},
		Proofs:   History{Keeps: 1, Gone: Reply{Code: -32602, Message: "distance to target block exceeds maximum proof window"}},
		Blocks:   History{Keeps: blocks, Gone: Reply{Code: 4444, Message: "pruned history unavailable"}},
		Receipts: History{Keeps: receipts, Gone: Reply{Result: "null"}},
		NoMethod: Reply{Code: -32601, Message: "Method not found"},
		Tracers: map[string][]string{
			"callTracer": nil, "erc7562Tracer": nil, prestateTracer: {"diffMode", "disableCode", "disableStorage"},
		},
		NoTracer:    Reply{Code: -32603, Message: "JS Tracer is not enabled"},
		Prestate:    PrestateFormat{NoClearedCode: true, NoCodeHash: true, AbsentAccounts: true},
		Connections: 500,
	}
}

// Erigon is Erigon 3 with --prune.mode=full. It works receipts out from state, so they go with it.
//
// From erigontech/erigon: fundamentals/pruning-modes.md, tracers/native/prestate.go and
// the errors of its history reader and RPC server; and issue 35 of 0xPolygon/erigon.
// Unconfirmed: the reply to a disabled method. It keeps no older blocks either, which
// is left out since its reply is not known.
var Erigon = Profile{
	Version:         "erigon/3.5.0/linux-amd64/go1.25.4",
	States:          erigonHistory,
	Receipts:        erigonHistory,
	NoMethod:        Reply{Code: -32601, Message: "the method {method} does not exist/is not available"},
	Tracers:         map[string][]string{"callTracer": nil, prestateTracer: {"diffMode", "disableCode", "disableStorage"}},
	NoTracer:        Reply{Code: -32000, Message: "tracer not found"},
	NoTracerInTrace: true,
	Prestate:        PrestateFormat{NoClearedCode: true, NoCodeHash: true, AbsentAccounts: true},
	Batch:           Limit{100, Reply{Code: -32000, Message: "batch limit 100 exceeded (can increase by --rpc.batch.limit)"}},
}

var erigonHistory = History{Keeps: 262_144, Gone: Reply{Code: -32000, Message: "old data not available due to pruning: requested block {number}"}}

// Alchemy takes no debug_ call in a batch, and AlchemyFree takes none at all.
//
// From alchemy.com/docs/reference/batch-requests; the replies to too many calls and on the
// free tier are as its users quote them. Unconfirmed: every reply to a batch. The rate is by plan.
var Alchemy, AlchemyFree = alchemy(), alchemy("debug_", "trace_")

func alchemy(disabled ...string) Profile {
	tooLarge := Reply{Code: -32600, Message: "Batch is too large"}
	return Profile{
		Disabled: disabled,
		NoMethod: Reply{
			Code: -32600, LoneStatus: http.StatusBadRequest,
			Message: "{method} is not available on the Free tier - upgrade to Pay As You Go, or Enterprise for access.",
		},
		Batch:        Limit{1000, tooLarge},
		SocketBatch:  Limit{20, tooLarge},
		BatchedDebug: Reply{Code: -32600, Message: "{method} is not supported in batch requests"},
		Rate: Limit{500, Reply{
			Code: 429, Message: "Your app has exceeded its compute units per second capacity.", LoneStatus: http.StatusTooManyRequests,
		}},
		RatePeriod: time.Second,
	}
}

// Infura limits the calls in a second.
//
// From docs.metamask.io/services/how-to/avoid-rate-limiting. The rate is by plan.
var Infura = Profile{
	Rate:       Limit{500, Reply{Code: 429, Message: "Too Many Requests", Status: http.StatusTooManyRequests}},
	RatePeriod: time.Second,
}

// QuickNode limits the calls in a minute, with the code that reth has for a reply that is too large.
//
// The status is from quicknode.com/docs/base/error-references; the reply is as its users quote it.
var QuickNode = Profile{
	Rate:       Limit{3000, Reply{Code: -32008, Message: "3000/minute request limit reached", Status: http.StatusTooManyRequests}},
	RatePeriod: time.Minute,
}
