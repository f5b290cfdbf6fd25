package fakes3

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

// list writes a page of a listing. Its token is the last name on the page before.
func (s *Server) list(w io.Writer, query url.Values) {
	prefix := query.Get("prefix")
	after := cmp.Or(query.Get("continuation-token"), query.Get("start-after"))
	// isFolder has the names to list.
	isFolder := map[string]bool{}
	for name := range s.objects {
		rest, isBelow := strings.CutPrefix(name, prefix)
		folder, _, isDeeper := strings.Cut(rest, "/")
		isRolledUp := isDeeper && query.Has("delimiter")
		if isRolledUp {
			name = prefix + folder + "/"
		}
		if isBelow && name > after {
			isFolder[name] = isRolledUp
		}
	}

	fmt.Fprint(w, "<ListBucketResult><EncodingType>url</EncodingType>")
	names := slices.Sorted(maps.Keys(isFolder))
	if len(names) > s.PageSize {
		names = names[:s.PageSize]
		fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken><![CDATA[%s]]></NextContinuationToken>",
			names[len(names)-1])
	}
	for _, name := range names {
		if isFolder[name] {
			fmt.Fprintf(w, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", url.QueryEscape(name))
			continue
		}
		found := s.objects[name]
		fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag><LastModified>%s</LastModified></Contents>",
			url.QueryEscape(name), len(found.data), etagOf(found.data), found.modified.UTC().Format(time.RFC3339Nano))
	}
	fmt.Fprint(w, "</ListBucketResult>")
}
