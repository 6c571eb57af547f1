package receiver

import (
	"net/http"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

// Fault answers a try in the receiver's place. If it calls take, the receiver has the message, whatever the sender hears.
type Fault func(w http.ResponseWriter, req *http.Request, take func())

// Refuse answers 503, and takes nothing.
func Refuse(w http.ResponseWriter, _ *http.Request, _ func()) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// TakeAndRefuse takes the message, and answers 500.
func TakeAndRefuse(w http.ResponseWriter, _ *http.Request, take func()) {
	take()
	w.WriteHeader(http.StatusInternalServerError)
}

// TakeAndHangUp takes the message, and closes the connection.
func TakeAndHangUp(_ http.ResponseWriter, _ *http.Request, take func()) {
	take()
	panic(http.ErrAbortHandler)
}

// TakeAndStall takes the message, and holds back its 2xx for a second, in which the sender may well be killed.
func TakeAndStall(_ http.ResponseWriter, req *http.Request, take func()) {
	take()
	_ = retry.Sleep(req.Context(), time.Second)
}
