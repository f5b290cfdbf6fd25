// Package text keeps users' text intact on its way through JSON, shells and terminals.
package text

import (
	"encoding/json"
	"unicode/utf8"
)

// Raw is a string that survives JSON byte for byte. Arguments and file names
// need not be UTF-8, and encoding/json would replace what is not.
type Raw string

type encoded struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON writes a plain string when it can, and {"base64": ...} otherwise.
func (r Raw) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(r)) {
		return json.Marshal(string(r))
	}
	return json.Marshal(encoded{Base64: []byte(r)})
}

// UnmarshalJSON reads either form.
func (r *Raw) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(r))
	}
	var e encoded
	err := json.Unmarshal(data, &e)
	*r = Raw(e.Base64)
	return err
}

// Convert changes the element type of a list of strings.
func Convert[To, From ~string](list []From) []To {
	var converted []To
	for _, s := range list {
		converted = append(converted, To(s))
	}
	return converted
}
