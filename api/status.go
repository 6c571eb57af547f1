package api

import (
	"encoding/json"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Status is the result of ethpush_status. A nil block number is unknown.
type Status struct {
	Version        string          `json:"version"`
	ChainID        hexutil.Uint64  `json:"chainId"`
	Oldest         *hexutil.Uint64 `json:"oldest"`
	Head           *hexutil.Uint64 `json:"head"`
	Safe           *hexutil.Uint64 `json:"safe"`
	Finalized      *hexutil.Uint64 `json:"finalized"`
	AccountUpdates AccountStatus   `json:"accountUpdates"`
}

// AccountStatus says what a server's account updates provide now: what its
// source can, less what that failed to provide for the newest block.
type AccountStatus struct {
	// Source is "replay", "trace" or "off". It is empty, and null on the wire,
	// until the server has chosen one.
	Source string `json:"source"`
	// Reason says what went wrong with the newest block, if anything did; why the
	// source was chosen; and what would provide anything it lacks.
	Reason string `json:"reason"`
	// Preimages says whether slots can be selected by preKeccak256StorageKey.
	Preimages bool `json:"preimages"`
	// SystemCalls says whether changes made by system calls are reported.
	SystemCalls bool `json:"systemCalls"`
	// Head is the highest canonical block whose changes are ready.
	Head *hexutil.Uint64 `json:"head"`
}

// MarshalJSON implements json.Marshaler.
func (s AccountStatus) MarshalJSON() ([]byte, error) {
	type plain AccountStatus
	wire := struct {
		Source *string `json:"source"`
		plain
	}{plain: plain(s)}
	if s.Source != "" {
		wire.Source = &s.Source
	}
	return json.Marshal(wire)
}
