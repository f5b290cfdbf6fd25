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
		return 0, problem.Errorf(problem.BadValue, "%q is ambiguous: %s hours and %s minutes, or %[2]s minutes and %[3]s seconds", s, m[1], m[2]).
			WithFix("write %sh%sm or %[1]sm%[2]ss", m[1], m[2])
	}
	if m := clockForm().FindStringSubmatch(rest); m != nil {
		rest = fmt.Sprintf("0%sd%sh%sm%ss", m[1], m[2], m[3], m[4])
	}
	var total float64
	for {
		m := unitForm().FindStringSubmatch(rest)
		if m == nil {
			break
		}
		n, _ := strconv.ParseFloat(m[1], 64)
		total += n * float64(unitSizes[m[2][0]])
		if rest = m[3]; rest == "" && total <= float64(longest) {
			return time.Duration(total), nil
		}
	}
	return 0, problem.Errorf(problem.BadValue, "%q is not a length of time", s).WithFix("write 90s, 1h30m, 2d, 12:00:00 or 2-00:00:00")
}

// Duration prints d in its two largest units, in a form that ParseDuration reads.
func Duration(d time.Duration) string {
	if d = max(d, 0); d < 10*time.Second {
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
