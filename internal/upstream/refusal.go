package upstream

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/ethpush/ethpush/api"
)

// refusal is what a node's error says about its limits.
type refusal int

const (
	ordinary refusal = iota // nothing: it is the call's answer
	noMethod
	tooLarge // the batch, or the reply
	usedUp   // the allowance for a minute or longer
	tooFast  // more calls in a second, or in some period, than the node allows
	tooMany  // it doesn't say whether in a period or at once
)

func (r refusal) throttles() bool { return r == usedUp || r == tooFast || r == tooMany }

const absent = `(not (supported|found|available|allowed|implemented|whitelisted|enabled)|unsupported|does not exist|disabled)`

// refusalsByMessage decides first, and by its first match, since nodes give one code many meanings.
var refusalsByMessage = []struct {
	wording *regexp.Regexp
	means   refusal
}{
	// A contract chooses its own words.
	{wording(`revert`), ordinary},
	{wording(`(per |\d ?/ ?)(min|hour|day|month)|daily|monthly`), usedUp},
	{wording(`(per |\d ?/ ?)sec|rate.?(limit|exceed)|throttl|quota|compute units|throughput`), tooFast},
	{wording(`(batch|response|request is).*(too (large|big|long)|size)|batch.*(limit|exceed|more than)|too many.*batch`), tooLarge},
	// What a batch may not hold may still be asked for alone.
	{wording(`batch`), ordinary},
	{wording(`method.*` + absent + `|` + absent + `.*method|unknown method|(eth|debug|trace)_\w+ is ` + absent), noMethod},
	{wording(`too many (concurrent )?(requests|connections)|concurren|busy|request limit`), tooMany},
	// The call itself asks for too much, or is at fault.
	{wording(`results|range|logs|\bgas\b|transaction|sender|sync`), ordinary},
}

var refusalsByCode = map[int]refusal{
	api.CodeMethodNotFound: noMethod,
	-32604:                 noMethod, // Besu's, for one that is switched off

	http.StatusPaymentRequired: usedUp,
	http.StatusTooManyRequests: tooFast,
	-32007:                     tooFast,
	-32029:                     tooFast,

	-32005: tooMany,
	-32008: tooLarge,
}

func wording(pattern string) *regexp.Regexp { return regexp.MustCompile("(?i)" + pattern) }

// refusalIn sorts a node's error, which may be nil.
func refusalIn(e *api.Error) refusal {
	if e == nil {
		return ordinary
	}
	byCode := refusalsByCode[e.Code]
	if byCode == noMethod {
		return byCode // these have one meaning
	}
	message := e.Message[:min(len(e.Message), maxWording)]
	for _, row := range refusalsByMessage {
		// The code 429 always means to wait, and its message only says for what.
		if row.wording.MatchString(message) && (e.Code != http.StatusTooManyRequests || row.means == usedUp) {
			return row.means
		}
	}
	return byCode
}

// maxWording is how much of a message is looked at. A client's call can make one long.
const maxWording = 512

// Unsupported reports whether err is a node saying that it lacks the method.
func Unsupported(err error) bool {
	var e *api.Error
	return errors.As(err, &e) && refusalIn(e) == noMethod
}

// Throttled reports whether err is a node that would answer if it were asked less.
func Throttled(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && (f.kind == throttled || f.busy)
}

// TooLarge reports whether err says that the reply would be, or was, too large.
func TooLarge(err error) bool {
	var (
		f *failure
		e *api.Error
	)
	return errors.As(err, &f) && f.kind == oversized || errors.As(err, &e) && refusalIn(e) == tooLarge
}
