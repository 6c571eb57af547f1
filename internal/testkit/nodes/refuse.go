package nodes

import (
	"bytes"
	"slices"
	"sync/atomic"
)

// Refuse fails the calls whose parameters mention any of the texts. count, unless nil, counts them.
func Refuse(count *atomic.Int64, message string, texts ...string) Fault {
	return func(x *Exchange) {
		for _, call := range x.Calls {
			if slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(call.Params, []byte(text)) }) {
				call.Fail(-32000, message)
				if count != nil {
					count.Add(1)
				}
			}
		}
	}
}
