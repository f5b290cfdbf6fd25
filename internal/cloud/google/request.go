package google

import (
	"encoding/json"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// RequestText returns the body of a request as JSON for a person to read, with no escapes for HTML.
func RequestText(body any) text.Raw {
	var written strings.Builder
	encoder := json.NewEncoder(&written)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body) // It is plain data.
	return text.Raw(written.String())
}
