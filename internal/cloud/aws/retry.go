package aws

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

const (
	// maxTries, with the pauses between them, outlasts about a minute of trouble.
	maxTries = 10
	// fewTries is for a laptop with no network, which should soon say so, and for a file that keeps changing.
	fewTries = 4
)

// repeat makes a call until it succeeds, or fails for a reason that will not pass. Every call here is safe to repeat.
func (b *Bucket) repeat(ctx context.Context, call func(try int) error) error {
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 20 * time.Second}
	for try := 1; ; try++ {
		err := call(try)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case try >= b.client.triesFor(err):
			return err
		}

		if refusal, ok := errors.AsType[*Error](err); ok && refusal.isRerouted {
			continue
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

// triesFor returns how often a call that fails in this way is worth making.
func (c *Client) triesFor(err error) int {
	refusal, isRefusal := errors.AsType[*Error](err)
	_, isNetworks := errors.AsType[networkError](err)
	switch {
	case isRefusal && (refusal.isRerouted || refusal.Code == badDigest):
		return fewTries
	case isRefusal && refusal.isPassing():
		return maxTries
	case isRefusal, isUntrusted(err):
		return 1
	case !isNetworks && !problem.Has(err, problem.CloudUnavailable):
		return 1
	case c.reached.Load():
		return maxTries
	}
	return fewTries
}

// isPassing reports whether the server is busy or at fault.
func (e *Error) isPassing() bool {
	switch e.Code {
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "SlowDown":
		return true
	}
	switch e.Status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return false
	}
	return e.Status >= http.StatusInternalServerError
}

func isUntrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}
