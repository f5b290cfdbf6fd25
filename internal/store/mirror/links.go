package mirror

import (
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// maxLinks is how many links a path may pass, as on Linux.
const maxLinks = 40

// Resolve follows the links in a path, as a filesystem with these entries would. It returns where that ends,
// which need not be listed, and the links that it has passed. After a loop, or a link to an absolute path, it ends at "".
func Resolve(name text.Raw, entries map[text.Raw]Entry) (end text.Raw, links []Entry) {
	reached := ""
	rest := strings.Split(string(name), "/")
	for len(rest) > 0 {
		next := path.Join(reached, rest[0])
		rest = rest[1:]
		e := entries[text.Raw(next)]
		if e.Link == "" {
			reached = next
			continue
		}

		links = append(links, e)
		if len(links) > maxLinks || path.IsAbs(string(e.Link)) {
			return "", links
		}
		rest = slices.Concat(strings.Split(string(e.Link), "/"), rest)
	}
	return text.Raw(reached), links
}
