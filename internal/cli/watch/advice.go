package watch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// advise adds what to do about an error that no restart would mend.
func (w *watcher) advise(err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	restart := "give"
	if w.cursors.exists {
		restart = "delete " + w.cfg.CursorFile + " and give"
	}
	oldest, _ := hexutil.DecodeUint64(refusal.Details().Oldest) // each is read only for the code that has it
	gapEnd, _ := hexutil.DecodeUint64(refusal.Details().To)
	switch {
	case refusal.Code == api.CodePruned && !w.cursors.exists && !w.cfg.FromTime.IsZero() && len(w.requests) == 0:
		return fmt.Errorf("--since goes back further than the server retains; give a shorter time, or --from-block %d for all that it has", oldest)
	case refusal.Code == api.CodePruned:
		return fmt.Errorf("%w; to do without the blocks before that, %s --from-block %d", err, restart, oldest)
	case refusal.Code == api.CodeGap && gapEnd > 0:
		return fmt.Errorf("%w; to do without those blocks, %s --from-block %d", err, restart, gapEnd+1)
	case w.cursors.exists && (refusal.Code == api.CodeUnknownBlock || strings.HasPrefix(refusal.Message, "cursor")):
		return fmt.Errorf("%w; to start again, %s --from-block or --since", err, restart)
	case refusal.Code == api.CodeUnsupported && w.cursors.wasWhole:
		return fmt.Errorf("%w; to do without that, %s --from-block or --since", err, restart)
	case refusal.Code == api.CodeNotFound && strings.HasPrefix(refusal.Message, api.ListNotFound):
		return fmt.Errorf("%w; `ethpush list` shows the lists that there are", err)
	}
	return err
}
