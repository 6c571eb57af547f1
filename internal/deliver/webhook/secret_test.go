package webhook

import (
	"net/http"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestEachOldSecretSignsForADayAfterItsRotation(t *testing.T) {
	began, body := time.Now(), []byte("{}")
	secrets := rotated(rotated([]secret{newSecret()}, began), began.Add(time.Hour))
	for after, want := range map[time.Duration][]bool{
		24*time.Hour - time.Second: {true, true, true}, 24 * time.Hour: {true, true, false}, 25 * time.Hour: {true, false, false},
	} {
		header := http.Header{}
		testkit.OK(t, sign(header, secrets, "msg_1", body, began.Add(after)))
		var signs []bool
		for _, s := range secrets {
			signs = append(signs, testkit.Must(standardwebhooks.NewWebhook(s.text())).VerifyIgnoringTimestamp(body, header) == nil)
		}
		testkit.Equal(t, "newest first, after "+after.String(), signs, want...)
	}
}
