package yamlfile

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var jsonString = text.Pattern(`"(?:[^"\\]|\\.)*"`)

// fromJSON rewrites, line for line, what JSON allows and the YAML parser does not: tabs between values,
// some raw characters, and the pairs of \u escapes that Python writes for an emoji.
func fromJSON(source string) string {
	return jsonString().ReplaceAllStringFunc(strings.ReplaceAll(source, "\t", " "), func(quoted string) string {
		var value string
		_ = json.Unmarshal([]byte(quoted), &value) // The whole source is valid.
		return strconv.Quote(value)
	})
}
