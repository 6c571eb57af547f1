package api_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// A receipt that the client couldn't decode would end its stream, whatever the chain.
func TestReceiptsOfOtherChainsDecode(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(shareddata.Path(t, "node-replies"), "*", "*receipt*"))
	if len(files) == 0 {
		t.Fatal("no recorded receipts")
	}
	for _, file := range files {
		chain := filepath.Base(filepath.Dir(file))
		var reply any
		if err := json.Unmarshal(shareddata.Read(t, "node-replies", chain, filepath.Base(file)), &reply); err != nil {
			t.Fatal(err)
		}
		receipts := findReceipts(reply)
		if len(receipts) == 0 {
			t.Errorf("%s holds no receipt", file)
		}
		for _, fields := range receipts {
			raw, _ := json.Marshal(fields)
			var r api.Receipt
			if err := json.Unmarshal(raw, &r); err != nil {
				t.Fatalf("%s: %v", chain, err)
			}
			if r.TxHash.Hex() != fields["transactionHash"] || !strings.EqualFold(r.From.Hex(), fields["from"].(string)) || (r.To == nil) != (fields["to"] == nil) {
				t.Fatalf("%s: got %s from %s to %v for %s", chain, r.TxHash, r.From, r.To, raw)
			}
			if again, err := json.Marshal(r); err != nil || string(again) != string(raw) {
				t.Fatalf("%s: encoded again as %s, error %v", chain, again, err)
			}
		}
	}
}

// findReceipts looks through whatever envelope a reply was recorded in.
func findReceipts(value any) (found []map[string]any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			found = append(found, findReceipts(element)...)
		}
	case map[string]any:
		if value["gasUsed"] != nil {
			return []map[string]any{value}
		}
		return append(findReceipts(value["response"]), findReceipts(value["result"])...)
	}
	return found
}
