package display

import (
	"cmp"
	"encoding/binary"
	"os"
	"path/filepath"
)

// An authority file is a list of entries. Each has a family of two bytes, and then a host,
// a display's number, a scheme and a cookie, each after its length.
const (
	cookieScheme = "MIT-MAGIC-COOKIE-1"
	familyWild   = 0xffff
)

// authorityFor returns an authority file with one entry, for any host and any display number.
func authorityFor(cookie string) []byte {
	entry := binary.BigEndian.AppendUint16(nil, familyWild)
	for _, field := range []string{"", "", cookieScheme, cookie} {
		entry = binary.BigEndian.AppendUint16(entry, uint16(len(field)))
		entry = append(entry, field...)
	}
	return entry
}

// An authorityEntry gives the cookie of one display, or of any if its number is empty.
type authorityEntry struct {
	family                       uint16
	host, number, scheme, cookie string
}

// parseAuthority returns the whole entries of an authority file.
func parseAuthority(data []byte) []authorityEntry {
	var entries []authorityEntry
	for len(data) >= 2 {
		entry := authorityEntry{family: binary.BigEndian.Uint16(data)}
		data = data[2:]
		for _, field := range []*string{&entry.host, &entry.number, &entry.scheme, &entry.cookie} {
			if len(data) < 2 {
				return entries
			}
			end := 2 + int(binary.BigEndian.Uint16(data))
			if len(data) < end {
				return entries
			}
			*field = string(data[2:end])
			data = data[end:]
		}
		entries = append(entries, entry)
	}
	return entries
}

// ownCookie returns a display's cookie from the user's authority file, or "" if it has none.
func ownCookie(display string) string {
	home, _ := os.UserHomeDir()
	self, _ := os.Hostname()
	data, _ := os.ReadFile(cmp.Or(os.Getenv("XAUTHORITY"), filepath.Join(home, ".Xauthority")))
	_, number := split(display)

	var fallback string
	for _, entry := range parseAuthority(data) {
		isForDisplay := entry.number == "" || entry.number == number
		if entry.scheme != cookieScheme || !isForDisplay {
			continue
		}
		if entry.family == familyWild || entry.host == self {
			return entry.cookie
		}
		// An entry for another host may still be this one's, since a laptop's name changes with its network.
		fallback = entry.cookie
	}
	return fallback
}
