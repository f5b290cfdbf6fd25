//go:build linux

package fakegoogle

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// StartInMemory starts a cloud that has no port, and whose machines run nothing. It can be used in a synctest bubble.
// Calls reach it only through its RoundTrip.
func StartInMemory(t testing.TB) *Cloud {
	c := newCloud(t, "http://127.0.0.1:9", newLightStore())
	c.isInMemory = true
	t.Cleanup(c.close)
	return c
}

var errReplyLost = errors.New("the connection was reset")

// RoundTrip implements http.RoundTripper, with no network.
func (c *Cloud) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	received := request.Clone(ctx)
	if received.Body == nil {
		received.Body = http.NoBody
	}
	defer received.Body.Close()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	recorder := httptest.NewRecorder()
	if isAnswered := c.dispatch(recorder, received); !isAnswered {
		return nil, cmp.Or(ctx.Err(), errReplyLost)
	}
	return recorder.Result(), nil
}

// bootIdle stands in for boot in memory.
func (c *Cloud) bootIdle(h *host) {
	c.locked(func() {
		if onBoot := c.OnBoot; onBoot != nil {
			c.later(func() { onBoot(h.name) })
		}
	})
}

// idleShutdown is how long a machine in memory takes to stop.
const idleShutdown = 2 * time.Second

// haltIdle stands in for halt in memory.
func (c *Cloud) haltIdle(grace time.Duration, hosts []*host) {
	select {
	case <-c.closing:
	case <-time.After(min(grace, idleShutdown)):
	}
	for _, h := range hosts {
		close(h.ended)
	}
}
