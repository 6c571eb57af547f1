package walk

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

var samplePositions = []chain.Position{
	chain.EndOf(chain.Ref{Number: 1 << 50, Hash: common.Hash{1}}),
	{Block: chain.Ref{Number: 7, Hash: common.Hash{2}}, Place: chain.Place{Item: chain.ItemID{
		Step: chain.Step{Phase: chain.Transaction, TxIndex: 70_000}, Address: common.Address{0, 3}, Field: chain.Code,
	}}},
}

func sealed(payload []byte) string {
	return cursorText.EncodeToString(binary.BigEndian.AppendUint32(payload[:len(payload):len(payload)], crc32.ChecksumIEEE(payload)))
}

func TestACursorThatWasCutOrChangedIsRefused(t *testing.T) {
	for _, want := range samplePositions {
		cursor := string(AppendCursor(nil, 2, want))
		if stream, got, err := ParseCursor(cursor); err != nil || stream != 2 || got != want {
			t.Fatalf("got %v, %+v, %v; want %+v", stream, got, err, want)
		}
		for i := range cursor {
			for _, spoiled := range []string{cursor[:i], cursor[:i] + "x" + cursor[i+1:], cursor[:i] + "\n" + cursor[i:]} {
				if _, got, err := ParseCursor(spoiled); err == nil && spoiled != cursor {
					t.Errorf("%q was read as %+v", spoiled, got)
				}
			}
		}
	}
}

func TestANewerCursorIsRefusedAsSuch(t *testing.T) {
	_, _, err := ParseCursor(sealed([]byte{cursorVersion + 1, 'n', 'e', 'w'}))
	if err == nil || !strings.Contains(err.Error(), "has version 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzCursor(f *testing.F) {
	for _, pos := range samplePositions {
		text := AppendCursor(nil, 1, pos)
		payload, _ := cursorText.DecodeString(string(text))
		f.Add(text)
		f.Add(payload[:len(payload)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, text := range []string{string(input), sealed(input)} {
			stream, pos, err := ParseCursor(text)
			if err != nil {
				continue
			}
			if s, again, err := ParseCursor(string(AppendCursor(nil, stream, pos))); err != nil || s != stream || again != pos {
				t.Errorf("%+v came back as %+v, %v", pos, again, err)
			}
		}
	})
}
