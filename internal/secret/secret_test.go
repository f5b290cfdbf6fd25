package secret

import (
	"strings"
	"testing"
)

type sink struct{ strings.Builder }

func (*sink) Close() error { return nil }

func TestMaskAcrossEveryBoundary(t *testing.T) {
	const log, want = "abcabcd abcdef line\nbreak abc", "abc*** *** *** abc"
	for size := 1; size <= len(log); size++ {
		var out sink
		w := Values{"A": "abcd", "B": "abcdef", "C": "line\nbreak"}.Mask(&out)
		for rest := log; rest != ""; rest = rest[min(size, len(rest)):] {
			if _, err := w.Write([]byte(rest[:min(size, len(rest))])); err != nil {
				t.Fatal(err)
			}
		}
		if held := strings.TrimPrefix(want, out.String()); held != "abc" || w.Close() != nil || out.String() != want {
			t.Errorf("in writes of %d: %q", size, out.String())
		}
	}
}
