package google

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

const (
	// maxTries, with the pauses between them, outlasts about a minute of trouble.
	maxTries = 10
	// maxTriesUnreached is fewer, so that a laptop with no network soon says so.
	maxTriesUnreached = 4
)

type unrepeatable struct{}

// Unrepeatable marks the calls made with a context as doing their work again if
// repeated. They are retried only after an answer that says nothing was done.
func Unrepeatable(ctx context.Context) context.Context {
	return context.WithValue(ctx, unrepeatable{}, true)
}

// Lingering returns a context that ends a few seconds after ctx does. It is for a call that
// makes something that is billed, whose answer is worth a short wait even after a Ctrl-C.
func Lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}

// retrying repeats the calls that fail for a passing reason.
type retrying struct {
	next    http.RoundTripper
	reached *atomic.Bool
}

func (t retrying) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 20 * time.Second}
	body := request.Body

	for try := 1; ; try++ {
		attempt := request.Clone(withAttempt(ctx, try))
		attempt.Body = body
		response, err := t.next.RoundTrip(attempt)
		if err == nil {
			t.reached.Store(true)
		}
		if !t.mayRepeat(request, try) || !isPassing(ctx, response, err) {
			return response, err
		}

		wait := pause.Next()
		if err == nil {
			wait = max(wait, retryAfter(response))
			_ = response.Body.Close() // Its status has said all.
		}
		if err := backoff.Sleep(ctx, wait); err != nil {
			return nil, err
		}

		if request.GetBody != nil {
			body, err = request.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

// mayRepeat reports whether a request can be sent again after this many tries.
func (t retrying) mayRepeat(request *http.Request, tries int) bool {
	hasBody := request.Body != nil && request.Body != http.NoBody
	if hasBody && request.GetBody == nil || request.Context().Err() != nil {
		return false
	}
	if t.reached.Load() {
		return tries < maxTries
	}
	return tries < maxTriesUnreached
}

// retryAfter returns the pause that an answer asks for, up to a minute.
func retryAfter(response *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // Most answers ask for none.
	return min(time.Duration(seconds)*time.Second, time.Minute)
}

// isPassing reports whether a call has failed in a way that makes a repeat both safe and worth while.
func isPassing(ctx context.Context, response *http.Response, err error) bool {
	isRepeatable := ctx.Value(unrepeatable{}) == nil
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isUntrusted || problem.Has(err, problem.NoCredentials):
		return false
	case neverSent(err):
		return true
	case err != nil:
		return isRepeatable
	}

	switch response.StatusCode {
	case http.StatusTooManyRequests:
		return !isOverQuota(string(peek(response)))
	case http.StatusForbidden:
		return isRateLimit(string(peek(response)))
	case http.StatusNotImplemented:
		return false
	}
	return isRepeatable && isServersFault(response.StatusCode)
}

// isServersFault reports whether a status leaves it open whether the work was done.
func isServersFault(code int) bool {
	return code == http.StatusRequestTimeout || code >= http.StatusInternalServerError
}

// neverSent reports whether a call failed for want of a connection or of a token.
func neverSent(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return true
	}
	hasNoToken := problem.Has(err, problem.CloudUnavailable)
	return hasNoToken || errors.Is(err, syscall.ECONNREFUSED)
}

// peek returns the start of a refusal's body, and leaves that to be read again.
func peek(response *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = response.Body.Close() // What matters of it has been read.
	response.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
