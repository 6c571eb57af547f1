package api

import (
	"bytes"
	"encoding/json"

	"github.com/ethereum/go-ethereum/core/types"
)

// Log is one notification of the logs stream.
type Log struct {
	types.Log
	// Cursor resumes the stream just after this notification.
	Cursor string
	// Raw is the notification as it was sent.
	Raw json.RawMessage
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Log) UnmarshalJSON(data []byte) error {
	var extra struct {
		Cursor string `json:"cursor"`
	}
	if err := json.Unmarshal(data, &extra); err != nil {
		return err
	}
	*l = Log{Cursor: extra.Cursor, Raw: bytes.Clone(data)}
	return l.Log.UnmarshalJSON(data)
}

// MarshalJSON returns Raw. The embedded log's method would drop the cursor.
func (l Log) MarshalJSON() ([]byte, error) { return l.Raw.MarshalJSON() }
