package display

import (
	"cmp"
	"encoding/binary"
	"os"
	"path/filepath"
)

// An authority file is a list of entries: a family, then a host, a display's number, a scheme and a cookie, each after its length.
const (
	cookieScheme = "MIT-MAGIC-COOKIE-1"
	familyWild   = 0xffff
)

// authorityFor returns an authority file with one entry, for any host and any display number.
func authorityFor(cookie string) []byte {
	entry := binary.BigEndian.AppendUint16(nil, familyWild)
	for _, field := range []string{"", "", cookieScheme, cookie} {
		entry = append(binary.BigEndian.AppendUint16(entry, uint16(len(field))), field...)
	}
	return entry
}

// ownCookie finds a display's cookie in the user's authority file; "" if it has none.
func ownCookie(display string) (cookie string) {
	home, _ := os.UserHomeDir()
	self, _ := os.Hostname()
	data, _ := os.ReadFile(cmp.Or(os.Getenv("XAUTHORITY"), filepath.Join(home, ".Xauthority")))
	_, wanted := split(display)
	for len(data) >= 2 {
		family := binary.BigEndian.Uint16(data)
		var fields [4]string
		data = data[2:]
		for i := range fields {
			if len(data) < 2 || len(data) < 2+int(binary.BigEndian.Uint16(data)) {
				return cookie
			}
			end := 2 + int(binary.BigEndian.Uint16(data))
			fields[i], data = string(data[2:end]), data[end:]
		}
		switch host, number, scheme := fields[0], fields[1], fields[2]; {
		case scheme != cookieScheme || number != "" && number != wanted:
		case family == familyWild || host == self:
			return fields[3]
		default: // a laptop's name changes with its network
			cookie = fields[3]
		}
	}
	return cookie
}
