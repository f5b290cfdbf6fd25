package plan

import (
	"math/rand/v2"
	"strings"
	"time"
)

const (
	alphabet     = "0123456789abcdefghjkmnpqrstvwxyz" // Crockford's, in sorting order
	timeDigits   = 8
	randomDigits = 4
)

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// NewID makes a run id. Ids sort by the millisecond in which they were made.
func NewID(now time.Time) string {
	const bitsPerDigit = 5
	const randomBits = bitsPerDigit * randomDigits
	milliseconds := uint64(max(0, now.Sub(epoch).Milliseconds()))
	n := milliseconds<<randomBits | rand.Uint64N(1<<randomBits)

	id := make([]byte, timeDigits+randomDigits)
	for i := len(id) - 1; i >= 0; i-- {
		id[i] = alphabet[n%uint64(len(alphabet))]
		n >>= bitsPerDigit
	}
	return string(id)
}

// IsID reports whether s has the form of a run id.
func IsID(s string) bool {
	return len(s) == timeDigits+randomDigits && strings.Trim(s, alphabet) == ""
}
