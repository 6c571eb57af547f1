package api

import (
	"encoding/json"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Progress is a progress marker: everything up to the end of its block has
// been sent.
type Progress struct {
	BlockNumber uint64
	BlockHash   common.Hash
	// Cursor resumes the stream after the block.
	Cursor string
}

type wireProgress struct {
	Progress struct {
		BlockNumber hexutil.Uint64 `json:"blockNumber"`
		BlockHash   common.Hash    `json:"blockHash"`
	} `json:"progress"`
	Cursor string `json:"cursor"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Progress) UnmarshalJSON(data []byte) error {
	var wire wireProgress
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*p = Progress{BlockNumber: uint64(wire.Progress.BlockNumber), BlockHash: wire.Progress.BlockHash, Cursor: wire.Cursor}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (p Progress) MarshalJSON() ([]byte, error) {
	wire := wireProgress{Cursor: p.Cursor}
	wire.Progress.BlockNumber, wire.Progress.BlockHash = hexutil.Uint64(p.BlockNumber), p.BlockHash
	return json.Marshal(wire)
}
