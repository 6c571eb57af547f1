package poll

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/streams"
)

// A filter's two records are each a version byte and then RLP. They carry a
// version of their own because servers of different releases may share them.
const (
	firstVersion = 1
	// listsVersion is that of a request that names lists. All other records stay as earlier releases read them.
	listsVersion = 2
)

type storedRequest struct {
	Stream streams.ID
	Params [][]byte
	// Lists has the ID of each list that it names, so that it doesn't take a later list of that name for the same.
	Lists []uint64 `rlp:"optional"`
}

func listIDs(lists streams.Lists) (ids []uint64) {
	for _, l := range lists {
		ids = append(ids, l.ID())
	}
	return ids
}

func newStoredRequest(request *streams.Request, params [][]byte) (storedRequest, error) {
	params, err := deliver.StoredParams(request.Stream, params)
	return storedRequest{Stream: request.Stream.ID, Params: params, Lists: listIDs(request.Lists)}, err
}

type storedState struct {
	Owner   string
	Entries uint32
	// Polled and Marked are in Unix nanoseconds. Marked is odd while the filter has yet to catch
	// up, which leaves the format as it was: to an earlier release that is only a nanosecond.
	Polled, Marked          uint64
	Cursor                  string
	Opening, Matched, Moved bool
}

func (s *storedState) save(w *walk.Walker) {
	s.Cursor = w.Cursor()
	s.Marked, s.Opening, s.Matched, s.Moved = uint64(w.Markers.Last)&^1, w.Markers.Opening, w.Markers.Matched, w.Markers.Moved
	if w.Markers.CatchingUp {
		s.Marked++
	}
}

func (s *storedState) restore(w *walk.Walker) (err error) {
	if _, w.Position, err = walk.ParseCursor(s.Cursor); err != nil {
		return fmt.Errorf("the filter's stored position: %w", err)
	}
	w.Markers = walk.Markers{Last: int64(s.Marked), Opening: s.Opening, Matched: s.Matched, Moved: s.Moved, CatchingUp: w.WantsProgress && s.Marked&1 == 1}
	return nil
}

func encode[T storedRequest | storedState](record T) []byte {
	raw := bytes.NewBuffer([]byte{firstVersion})
	if request, ok := any(record).(storedRequest); ok && request.Lists != nil {
		raw.Bytes()[0] = listsVersion
	}
	_ = rlp.Encode(raw, &record) // RLP takes every value of these types
	return raw.Bytes()
}

func decode[T storedRequest | storedState](raw []byte) (record T, err error) {
	switch {
	case len(raw) == 0:
		err = errors.New("it is empty")
	case raw[0] > listsVersion:
		err = fmt.Errorf("it has version %d, and this server reads up to %d; upgrade ethpush", raw[0], listsVersion)
	default:
		err = rlp.DecodeBytes(raw[1:], &record)
	}
	if err != nil {
		return record, fmt.Errorf("the filter's stored record: %w", err)
	}
	return record, nil
}
