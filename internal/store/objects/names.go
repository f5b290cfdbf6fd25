// Package objects has what the stores on buckets share: how keys become the names of objects,
// and how a folder of objects is downloaded.
package objects

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Split returns the bucket and the path of an address such as s3://bucket/path. The scheme may be left out.
func Split(address string) (bucket, path string) {
	if _, rest, hasScheme := strings.Cut(address, "://"); hasScheme {
		address = rest
	}
	bucket, path, _ = strings.Cut(address, "/")
	return bucket, strings.Trim(path, "/")
}

// Prefix returns what the names in a folder start with.
func Prefix(folder string) string {
	if folder == "" {
		return ""
	}
	return folder + "/"
}

// Escape makes any key an object's name, which must be UTF-8 and hold no line break.
func Escape(key string) string {
	var name strings.Builder
	for len(key) > 0 {
		r, size := utf8.DecodeRuneInString(key)
		if r == '%' || r == utf8.RuneError || unicode.IsControl(r) {
			for _, b := range []byte(key[:size]) {
				fmt.Fprintf(&name, "%%%02X", b)
			}
		} else {
			name.WriteRune(r)
		}
		key = key[size:]
	}
	return name.String()
}

// Unescape returns the key that Escape has made a name of.
func Unescape(name string) string {
	if key, err := url.PathUnescape(name); err == nil {
		return key
	}
	return name
}
