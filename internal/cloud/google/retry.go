package google

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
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
	next http.RoundTripper
	// reached is set once Google has answered, after which a network that fails is likely to come back.
	reached *atomic.Bool
}

func (t retrying) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, pause := request.Context(), backoff.Backoff{Min: 200 * time.Millisecond, Max: 20 * time.Second}
	replayable := request.Body == nil || request.Body == http.NoBody || request.GetBody != nil
	for try := 1; ; try++ {
		response, err := t.next.RoundTrip(request)
		if err == nil {
			t.reached.Store(true)
		}
		if !replayable || ctx.Err() != nil || !worthRepeating(ctx, try, response, err) || try >= maxTriesUnreached && !t.reached.Load() {
			return response, err
		}
		wait := pause.Next()
		wait = wait/2 + rand.N(wait/2)
		if err == nil {
			seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
			wait = max(wait, min(time.Duration(seconds)*time.Second, time.Minute))
			_ = response.Body.Close() // its status has said all
		}
		if err := backoff.Sleep(ctx, wait); err != nil {
			return nil, err
		}
		if request = request.Clone(ctx); request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

func worthRepeating(ctx context.Context, try int, response *http.Response, err error) bool {
	repeatable := ctx.Value(unrepeatable{}) == nil
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case try == maxTries || untrusted || problem.Has(err, problem.NoCredentials):
		return false
	case neverSent(err):
		return true
	case err != nil:
		return repeatable
	case response.StatusCode == http.StatusTooManyRequests:
		return !isOverQuota(peek(response))
	case response.StatusCode == http.StatusForbidden:
		return strings.Contains(peek(response), "ateLimitExceeded")
	}
	return repeatable && (response.StatusCode == http.StatusRequestTimeout || response.StatusCode >= 500 && response.StatusCode != http.StatusNotImplemented)
}

func neverSent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || errors.Is(err, syscall.ECONNREFUSED) || problem.Has(err, problem.CloudUnavailable) // for want of a token
}

// peek returns an error's body, and leaves it to be read again.
func peek(response *http.Response) string {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = response.Body.Close() // what matters of it has been read
	response.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}
