package text

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// Decode returns the text of a file however an editor saved it: as UTF-8 or
// UTF-16, with or without a byte order mark, and with any kind of line ending.
func Decode(data []byte) string {
	s := string(data)
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		s = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		s = fromUTF16(data, binary.BigEndian)
	}
	s = strings.TrimLeft(s, "\ufeff")
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(s)
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
