package walk

import (
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

func errLost(v *journal.View, block chain.Ref) *api.Error {
	if !v.Empty && block.Number < v.Oldest.Number {
		return errPruned(v)
	}
	return api.Errorf(api.CodeUnknownBlock, "block %d is unknown here; start again from a final block", block.Number).
		WithData(api.ErrorData{Reason: api.ReasonUnknown})
}

func errBehind(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeUnknownBlock, format+"; try again", args...).WithData(api.ErrorData{Reason: api.ReasonBehind})
}

func errPruned(v *journal.View) *api.Error {
	return api.Errorf(api.CodePruned, "that place is older than block %d, the oldest retained", v.Oldest.Number).
		WithData(api.ErrorData{Oldest: hexutil.EncodeUint64(v.Oldest.Number)})
}
