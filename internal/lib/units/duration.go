package units

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

const (
	day     = 24 * time.Hour
	longest = 10 * 365 * day
)

var (
	clockForm = text.Pattern(`^(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d)$`)
	unitForm  = text.Pattern(`^(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) ?(\d.*)?$`)
	bareForm  = text.Pattern(`^\d+(\.\d+)?$`)
	pairForm  = text.Pattern(`^(\d+):(\d+)$`)
	unitSizes = map[byte]time.Duration{'d': day, 'h': time.Hour, 'm': time.Minute, 's': time.Second}
)

// ParseDuration reads 90s, 1h30m, 2d, 12:00:00 or 2-00:00:00. It refuses 60 and
// 4:00, which different tools read differently.
func ParseDuration(s string) (time.Duration, error) {
	rest := tidy(s)
	if bareForm().MatchString(rest) {
		return 0, problem.Errorf(problem.BadValue, "%q is ambiguous: %s seconds or %s minutes", s, rest, rest).
			WithFix("write %ss or %sm", rest, rest)
	}
	if m := pairForm().FindStringSubmatch(rest); m != nil {
		const ambiguous = "%q is ambiguous: %s hours and %s minutes, or %[2]s minutes and %[3]s seconds"
		return 0, problem.Errorf(problem.BadValue, ambiguous, s, m[1], m[2]).
			WithFix("write %sh%sm or %[1]sm%[2]ss", m[1], m[2])
	}
	if m := clockForm().FindStringSubmatch(rest); m != nil {
		rest = fmt.Sprintf("0%sd%sh%sm%ss", m[1], m[2], m[3], m[4])
	}
	total, ok := sumUnits(rest)
	if !ok || total > float64(longest) {
		return 0, problem.Errorf(problem.BadValue, "%q is not a length of time", s).
			WithFix("write 90s, 1h30m, 2d, 12:00:00 or 2-00:00:00")
	}
	return time.Duration(total), nil
}

// sumUnits adds up one or more numbers with units, such as 1h 30min. The sum is a float, which cannot wrap around.
func sumUnits(s string) (nanoseconds float64, ok bool) {
	for {
		m := unitForm().FindStringSubmatch(s)
		if m == nil {
			return 0, false
		}
		number, unit, rest := m[1], m[2], m[3]
		n, _ := strconv.ParseFloat(number, 64)
		nanoseconds += n * float64(unitSizes[unit[0]])
		if rest == "" {
			return nanoseconds, true
		}
		s = rest
	}
}

// Duration prints d in its two largest units, in a form that ParseDuration reads.
func Duration(d time.Duration) string {
	d = max(d, 0)
	if d < 10*time.Second {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Seconds()), ".0") + "s"
	}
	d = d.Round(time.Second)
	var b strings.Builder
	shown := 0
	for _, letter := range []byte("dhms") {
		n := d / unitSizes[letter]
		d %= unitSizes[letter]
		if n > 0 && shown < 2 {
			fmt.Fprintf(&b, "%d%c", n, letter)
		}
		if b.Len() > 0 {
			shown++
		}
	}
	return b.String()
}
