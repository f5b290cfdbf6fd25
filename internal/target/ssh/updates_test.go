package ssh

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type writeLog []string

func (l *writeLog) Write(data []byte) (int, error) {
	*l = append(*l, string(data))
	return len(data), nil
}

func TestWindowUpdatesGoTogetherAndInOrder(t *testing.T) {
	const update = "\x00\x00\x04\x08\x00\x00\x00\x00\x01\x00\x02\x00\x00"
	synctest.Test(t, func(t *testing.T) {
		var writes writeLog
		b := &updateBatcher{w: &writes}
		send := func(messages ...string) {
			for _, message := range messages {
				if n, err := b.Write([]byte(message)); n != len(message) || err != nil {
					t.Fatalf("a write gives %d, %v", n, err)
				}
			}
		}
		want := func(when string, want ...string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if !slices.Equal(writes, want) {
				t.Errorf("%s, the writes are %q, and not %q", when, writes, want)
			}
			writes = nil
		}

		send(update, update+update)
		want("at first")
		time.Sleep(2 * updateDelay)
		want("after the delay", update+update+update)

		send(update, "a request")
		want("after a request", update, "a request")
		time.Sleep(2 * updateDelay)
		want("in the end")
	})
}
