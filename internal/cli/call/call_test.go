package call

import (
	"testing"
	"testing/synctest"

	"github.com/ethpush/ethpush/api"
)

func TestOnlyPassingFailuresAreRetriedAndNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for failure, want := range map[*api.Error]int{
			api.Errorf(api.CodeInternal, "the disk failed"):                  1 + maxRetries,
			api.Errorf(api.CodeLimit, "over the limit (--max-client-lists)"): 1,
			api.Errorf(api.CodeNotFound, "list not found"):                   1,
		} {
			tries := 0
			err := Retry(t.Context(), "", func() error { tries++; return failure })
			if err == nil || err.Error() != failure.Error() || tries != want {
				t.Errorf("%v: got %v after %d tries, want %d", failure, err, tries, want)
			}
		}
	})
}
