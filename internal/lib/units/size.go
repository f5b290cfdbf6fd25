// Package units reads and prints sizes and durations as people write them.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// Sizes are binary, as in Slurm: 1GB, 1G and 1GiB are the same.
const (
	KB int64 = 1 << (10 * (iota + 1))
	MB
	GB
	TB
)

// Above this, a bare number is likelier to be Slurm's megabytes than SkyPilot's gigabytes.
const largestBareGigabytes = 256

var sizeForm = text.Pattern(`^(\d+(?:\.\d*)?|\.\d+)\s*\+?\s*(?:([kmgt])(?:i?b?))?\+?$`)

// bytesPerUnit goes by a unit's first letter. A bare number has none.
var bytesPerUnit = map[string]int64{"k": KB, "m": MB, "g": GB, "t": TB, "": GB}

// ParseSize reads 512MB, 1.5G, "1 gb" or 32GB+. A small bare number counts gigabytes.
func ParseSize(s string) (int64, error) {
	invalid := problem.Errorf(problem.BadValue, "%q is not a size", s).
		WithFix("write a number and a unit, such as 512MB or 1.5GB")
	m := sizeForm().FindStringSubmatch(tidy(s))
	if m == nil {
		return 0, invalid
	}
	number, unit := m[1], m[2]
	n, _ := strconv.ParseFloat(number, 64)
	if unit == "" && n > largestBareGigabytes {
		return 0, problem.Errorf(problem.BadValue, "%q could be megabytes or gigabytes", s).
			WithFix("write %sMB or %sGB", number, number)
	}
	bytes := n * float64(bytesPerUnit[unit])
	if bytes < 1 || bytes > math.MaxInt64/2 {
		return 0, invalid
	}
	return int64(math.Ceil(bytes)), nil
}

// Size prints a number of bytes for a person.
func Size(bytes int64) string {
	for _, letter := range []string{"t", "g", "m", "k"} {
		if unit := bytesPerUnit[letter]; bytes >= unit {
			n := strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/float64(unit)), ".0")
			return n + " " + strings.ToUpper(letter) + "B"
		}
	}
	return fmt.Sprintf("%d B", bytes)
}

// tidy lowers the case and turns any run of spaces, non-breaking ones too, into one.
func tidy(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }
