package nodes

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

const prestateTracer = "prestateTracer"

// PrestateFormat is how a node's prestateTracer results differ from geth's.
type PrestateFormat struct {
	// NoCodeHash leaves out accounts' codeHash.
	NoCodeHash bool
	// NoClearedCode doesn't show that code has become empty, as when a delegation ends.
	NoClearedCode bool
	// AbsentAccounts lists accounts that don't exist yet, with a balance of zero.
	AbsentAccounts bool
}

// traceOptions are the last parameter of a debug_trace call.
type traceOptions struct {
	Tracer string         `json:"tracer,omitempty"`
	Config map[string]any `json:"tracerConfig,omitempty"`
}

// traceOptions returns zero options for any other call.
func (c *Call) traceOptions() traceOptions {
	options := traceOptions{Config: map[string]any{}}
	if c.hasPrefix("debug_trace") {
		if list := c.params(); len(list) > 1 {
			_ = json.Unmarshal(list[len(list)-1], &options)
		}
	}
	return options
}

// forGeth returns a copy of c, with the tracer's options that make geth do as the profile would.
func (p *Profile) forGeth(c *Call) *Call {
	asked, options := *c, c.traceOptions()
	if heeded, has := p.Tracers[options.Tracer]; has {
		maps.DeleteFunc(options.Config, func(option string, _ any) bool { return !slices.Contains(heeded, option) })
		if options.Tracer == prestateTracer && p.Prestate.AbsentAccounts && options.Config["diffMode"] != true {
			options.Config["includeEmpty"] = true
		}
		list := c.params()
		list[len(list)-1] = mustMarshal(options)
		asked.Params = mustMarshal(list)
	}
	return &asked
}

// rewriteTrace makes geth's answer to a trace the profile's.
func (p *Profile) rewriteTrace(c *Call) {
	tracer := c.traceOptions().Tracer
	_, has := p.Tracers[tracer]
	lacks, ofBlock := !has && p.Tracers != nil && tracer != "", c.hasPrefix("debug_traceBlock")
	eachTrace := func(edit func(map[string]any)) {
		c.EditList(func(traces []map[string]any) []map[string]any {
			for _, trace := range traces {
				edit(trace)
			}
			return traces
		})
	}
	switch {
	case lacks && ofBlock && p.NoTracerInTrace:
		eachTrace(func(trace map[string]any) {
			trace["result"], trace["error"] = nil, map[string]any{"code": p.NoTracer.Code, "message": p.NoTracer.Message}
		})
	case lacks:
		p.NoTracer.give(c, "{tracer}", tracer)
	case tracer != prestateTracer || p.Prestate == PrestateFormat{} || c.Result == nil:
	case ofBlock:
		eachTrace(func(trace map[string]any) { trace["result"] = p.Prestate.rewrite(mustMarshal(trace["result"])) })
	default:
		c.Result = p.Prestate.rewrite(c.Result)
	}
}

// tracedAccounts has each account's fields by its address.
type tracedAccounts map[string]map[string]any

// rewrite takes one transaction's prestate or diff.
func (f PrestateFormat) rewrite(result json.RawMessage) json.RawMessage {
	var diff struct {
		Pre  tracedAccounts `json:"pre"`
		Post tracedAccounts `json:"post"`
	}
	if json.Unmarshal(result, &diff) != nil || diff.Post == nil {
		_ = json.Unmarshal(result, &diff.Pre) // a trace that failed stays null
		f.dropCodeFields(diff.Pre)
		return mustMarshal(diff.Pre)
	}
	f.dropCodeFields(diff.Pre)
	f.dropCodeFields(diff.Post)
	for address, post := range diff.Post {
		switch {
		case diff.Pre[address] != nil:
		case len(post) == 0: // geth shows an absent account that was only read by its zero codeHash
			delete(diff.Post, address)
		case f.AbsentAccounts && post["nonce"] == nil: // a new contract is left out of pre, as in geth
			diff.Pre[address] = map[string]any{"balance": "0x0"}
		}
	}
	return mustMarshal(diff)
}

func (f PrestateFormat) dropCodeFields(accounts tracedAccounts) {
	for _, account := range accounts {
		hash := account["codeHash"]
		if f.NoCodeHash || f.NoClearedCode && (hash == types.EmptyCodeHash.Hex() || hash == common.Hash{}.Hex()) {
			delete(account, "codeHash")
		}
		if f.NoClearedCode && account["code"] == "0x" {
			delete(account, "code")
		}
	}
}
