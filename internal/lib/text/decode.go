package text

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sortie/sortie/internal/lib/problem"
)

// decoder honours a byte order mark. Without one, bytes stay as they are.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Decode returns a file's text, with \n for every kind of line ending. It is UTF-8 unless a byte order mark says UTF-16.
func Decode(data []byte) string {
	decoded, _, _ := transform.Bytes(decoder(), data) // The decoder replaces what it cannot read, and never fails.
	return lineEnds.Replace(string(decoded))
}

// NewReader is Decode for a stream, whose line endings it leaves alone.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// DecodeStrictly is Decode for a file that must not be misread. It refuses any other encoding.
// Its messages use name for the file.
func DecodeStrictly(name string, data []byte) (string, error) {
	decoded := Decode(data)
	number := 0
	for line := range strings.Lines(decoded) {
		number++
		// UTF-16 with no mark is valid UTF-8, with a NUL beside each letter.
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", problem.Errorf(problem.Encoding, "%s:%d: this line is not UTF-8", name, number).
				WithFix("open the file in an editor, and save it as UTF-8")
		}
	}
	return decoded, nil
}

// ReadFile returns a file's bytes. It refuses one of more than limit, and so also one that never ends.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is over the limit of %d MiB", path, limit>>20).
			WithFix("check that it is the right file, and move long scripts and data into files of their own")
	}
	return data, err
}
