package deliver

import (
	"bytes"
	"encoding/json"

	"github.com/ethpush/ethpush/internal/streams"
)

// StoredParams returns a stream's parameters as they are stored: as the client wrote them, so that
// they don't depend on how filters are held in memory, but without white space.
func StoredParams(s *streams.Stream, params [][]byte) (stored [][]byte, _ error) {
	for _, param := range params[:min(len(params), s.Params)] { // any more were null
		if bytes.ContainsAny(param, " \t\r\n") {
			var compact bytes.Buffer
			if err := json.Compact(&compact, param); err != nil {
				return nil, err
			}
			param = compact.Bytes()
		}
		stored = append(stored, param)
	}
	return stored, nil
}

// CountedEntries returns the entries that a stored request counts for. Long values, and JSON's escapes, can make
// an entry far larger than a hash, so a request counts for at least as many as the hashes that would fill it.
func CountedEntries(entries int32, request []byte) uint32 {
	const optionBytes, hashBytes = 1024, 72
	return uint32(max(int(entries), (len(request)-optionBytes)/hashBytes))
}
