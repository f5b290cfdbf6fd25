package snapshot

import (
	"bytes"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// keyStart matches the start of a PEM, OpenSSH or PuTTY key, and a Google service account's key file.
	keyStart = text.Pattern(`^\s*(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File|\{[^{}]*"private_key"\s*:\s*"-----BEGIN)`)
	// A bundle may have its key after any number of certificates.
	bundleStart = text.Pattern(`^\s*(-----BEGIN |Bag Attributes|Certificate:|subject=)`)
	keyInBundle = text.Pattern(`(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----`)
)

// holdsPrivateKey reports whether the first chunk of a file shows it to be a private key, or a bundle with one.
func holdsPrivateKey(chunk []byte) bool {
	head := bytes.TrimPrefix(chunk[:min(len(chunk), 1024)], []byte("\ufeff"))
	if keyStart().Match(head) {
		return true
	}
	return bundleStart().Match(head) && keyInBundle().Match(chunk)
}
