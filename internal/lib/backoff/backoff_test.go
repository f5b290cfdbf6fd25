package backoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleWithinTheirJitter(t *testing.T) {
	b := Backoff{Min: time.Second, Max: 5 * time.Second}
	for range 100 {
		for _, want := range []float64{1, 2, 4, 5, 5} {
			if got := b.Next().Seconds(); got < 0.8*want || got > 1.2*want {
				t.Fatalf("a pause of about %g s is %g s", want, got)
			}
		}
		b.Reset()
	}
}

func TestPausesAtTheLimitDiffer(t *testing.T) {
	b := Backoff{Min: time.Hour, Max: time.Hour}
	seen := map[time.Duration]bool{}
	for range 100 {
		seen[b.Next()] = true
	}
	if len(seen) < 90 {
		t.Errorf("100 pauses have only %d lengths", len(seen))
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		b := Backoff{Min: time.Hour, Max: time.Hour}
		began := time.Now()
		err := b.Wait(ctx)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("it gives %v after %s", err, time.Since(began))
		}
	})
}

func TestUntilPollsForAtMostItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		cameTrue := Until(t.Context(), time.Minute, func() bool { return time.Since(began) > 10*time.Second })
		if !cameTrue || time.Since(began) > 12*time.Second {
			t.Errorf("what comes true after 10 s gives %t after %s", cameTrue, time.Since(began))
		}
		began = time.Now()
		cameTrue = Until(t.Context(), time.Minute, func() bool { return false })
		if cameTrue || time.Since(began) != time.Minute {
			t.Errorf("what never comes true gives %t after %s", cameTrue, time.Since(began))
		}
	})
}
