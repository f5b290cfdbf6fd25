package testenv

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// SavedForms returns, by name, a text of whole lines as editors and shells save it.
func SavedForms(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"), "mixed line ends": strings.Replace(text, "\n", "\r\n", 1),
		"BOM": "\ufeff" + crlf, "no last newline": strings.TrimSuffix(text, "\n"), "empty lines around": "\n" + text + "\n\n",
		"UTF-16LE": UTF16("\ufeff"+crlf, binary.LittleEndian), "UTF-16BE": UTF16("\ufeff"+text, binary.BigEndian),
	}
}

// UTF16 encodes a text.
func UTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}
