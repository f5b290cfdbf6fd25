package yamlfile

import (
	"strings"
	"unicode"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// ParseWord reads a name that has no spaces, such as that of a partition.
func ParseWord(s string) (string, error) {
	s = strings.TrimSpace(s)
	if s == "" || strings.ContainsFunc(s, unicode.IsSpace) || text.Printable(s) != s {
		return "", problem.Errorf(problem.BadValue, "%q is not a name", s).WithFix("write one name, with no spaces")
	}
	return s, nil
}
