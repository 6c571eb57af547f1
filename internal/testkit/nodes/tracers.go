package nodes

import (
	"encoding/json"
	"maps"
	"slices"
)

// PrestateFormat is how a node's prestateTracer results differ from geth's.
type PrestateFormat struct {
	// NoCodeHash leaves out accounts' codeHash.
	NoCodeHash bool
}

// traceOptions are the last parameter of a debug_trace call.
type traceOptions struct {
	Tracer string         `json:"tracer,omitempty"`
	Config map[string]any `json:"tracerConfig,omitempty"`
}

// traceOptions returns zero options for any other call.
func (c *Call) traceOptions() (options traceOptions) {
	if c.hasPrefix("debug_trace") {
		if list := c.params(); len(list) > 1 {
			_ = json.Unmarshal(list[len(list)-1], &options)
		}
	}
	return options
}

// withHeededOptions returns a copy of c without the tracer's options that the profile ignores.
func (p *Profile) withHeededOptions(c *Call) *Call {
	asked, options := *c, c.traceOptions()
	if heeded, has := p.Tracers[options.Tracer]; has {
		maps.DeleteFunc(options.Config, func(option string, _ any) bool { return !slices.Contains(heeded, option) })
		list := c.params()
		list[len(list)-1] = mustMarshal(options)
		asked.Params = mustMarshal(list)
	}
	return &asked
}

// rewriteTrace makes geth's answer to a trace the profile's.
func (p *Profile) rewriteTrace(asked, c *Call) {
	options := asked.traceOptions()
	if _, has := p.Tracers[options.Tracer]; !has && p.Tracers != nil && options.Tracer != "" {
		p.NoTracer.give(c, "{tracer}", options.Tracer)
	}
}
