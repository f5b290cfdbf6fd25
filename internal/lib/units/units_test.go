package units

import (
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
)

func TestDurations(t *testing.T) {
	for s, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1H 30 min": 90 * time.Minute, "1.5 hours": 90 * time.Minute,
		"2d": 2 * day, "12:00:00": 12 * time.Hour, "2-00:00:00": 2 * day, "100:00:01": 100*time.Hour + time.Second,
	} {
		if got, err := ParseDuration(s); err != nil || got != want {
			t.Errorf("%q is %v, %v", s, got, err)
		}
	}
	for s, want := range map[string]string{
		"60": "60s or 60m", "4:00": "4h00m or 4m00s", "": "90s", "1h30": "90s", "5ms": "90s",
		"-1h": "90s", "1:99:00": "90s", "99999999999d": "90s",
	} {
		if _, err := ParseDuration(s); err == nil || !strings.Contains(problem.First(err).Fix, want) {
			t.Errorf("%q gives %+v", s, problem.From(err))
		}
	}
	for d, want := range map[time.Duration]string{
		1500 * time.Millisecond: "1.5s", 61 * time.Second: "1m1s", 2 * time.Hour: "2h", 49*time.Hour + time.Minute: "2d1h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%v prints as %s", d, got)
		}
	}
}

func TestSizes(t *testing.T) {
	for _, s := range []string{"1GB", "1 gb", "1G", "1GiB", "1024m", "1\u00a0GB", "1GB+", "1+", " 1.0 G "} {
		if got, err := ParseSize(s); err != nil || got != GB {
			t.Errorf("%q is %v, %v", s, got, err)
		}
	}
	for _, s := range []string{"4000", "", "0GB", "-1G", "1,5GB", "1XB", "99999999999T"} {
		if got, err := ParseSize(s); err == nil {
			t.Errorf("%q is accepted, as %d", s, got)
		}
	}
}

func TestSizesPrintInTheirLargestUnit(t *testing.T) {
	for bytes, want := range map[int64]string{1023: "1023 B", KB: "1 KB", 1536 * KB: "1.5 MB", GB: "1 GB", 2048 * TB: "2048 TB"} {
		if got := Size(bytes); got != want {
			t.Errorf("%d prints as %s, want %s", bytes, got, want)
		}
	}
}
