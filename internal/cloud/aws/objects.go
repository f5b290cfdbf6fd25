package aws

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// An Object is what a server says of one.
type Object struct {
	Name     string    `xml:"Key"`
	Size     int64     `xml:"Size"`
	Modified time.Time `xml:"LastModified"`
	// ETag changes whenever the content does.
	ETag string `xml:"ETag"`
	// Writer is the text that Create or StartUpload was given. Only Head returns it.
	Writer string `xml:"-"`
}

// writerHeader is the metadata by which a writer knows its own object, should the answer have been lost.
const writerHeader = "X-Amz-Meta-Sortie-Writer"

// Head describes an object.
func (b *Bucket) Head(ctx context.Context, name string) (Object, error) {
	header, err := b.call(ctx, request{verb: "read", method: http.MethodHead, name: name}, nil)
	if err != nil {
		return Object{}, err
	}
	size, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64) // Some proxies leave out a length of 0.
	return Object{Name: name, Size: size, ETag: header.Get("ETag"), Writer: header.Get(writerHeader)}, nil
}

// Get reads an object from an offset, and returns its ETag too.
func (b *Bucket) Get(ctx context.Context, name string, off int64) (body io.ReadCloser, etag string, err error) {
	r := request{verb: "read", method: http.MethodGet, name: name}
	if off > 0 {
		r.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", off)}}
	}
	response, err := b.open(ctx, r)
	if err != nil {
		return nil, "", err
	}

	if off > 0 && response.StatusCode != http.StatusPartialContent {
		// A server may ignore a range. One that stops short of the offset has nothing more to give.
		if _, err := io.Copy(io.Discard, io.LimitReader(response.Body, off)); err != nil {
			_ = response.Body.Close() // It is broken already.
			return nil, "", b.explain(networkError{err}, r)
		}
	}
	return response.Body, response.Header.Get("ETag"), nil
}

// Put writes an object.
func (b *Bucket) Put(ctx context.Context, name string, body *io.SectionReader) error {
	_, err := b.call(ctx, request{verb: "write", method: http.MethodPut, name: name, body: body}, nil)
	return err
}

// Create writes an object only if there is none of its name. Otherwise it fails with the status 412.
func (b *Bucket) Create(ctx context.Context, name, writer string, body *io.SectionReader) error {
	header := http.Header{"If-None-Match": {"*"}, writerHeader: {writer}}
	_, err := b.call(ctx, request{verb: "write", method: http.MethodPut, name: name, header: header, body: body}, nil)
	return err
}

// Delete deletes an object, if it is there.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	_, err := b.call(ctx, request{verb: "delete", method: http.MethodDelete, name: name}, nil)
	if IsMissing(err) {
		return nil
	}
	return err
}

// A Query picks the objects of a listing.
type Query struct {
	Prefix string
	// After, if set, leaves out the names up to and including it.
	After string
	// IsShallow lists the folders below the prefix in place of what is in them.
	IsShallow bool
}

// A Page is part of a listing.
type Page struct {
	XMLName xml.Name `xml:"ListBucketResult"`
	Objects []Object `xml:"Contents"`
	// Folders are whole names, which end with a slash.
	Folders []string `xml:"CommonPrefixes>Prefix"`

	IsTruncated           bool
	NextContinuationToken string
	EncodingType          string
}

// Pages yields those of a listing. An error is the last thing that it yields.
func (b *Bucket) Pages(ctx context.Context, q Query) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		// Names are asked for escaped, since XML cannot hold every one.
		query := url.Values{"list-type": {"2"}, "encoding-type": {"url"}, "prefix": {q.Prefix}}
		if q.After != "" {
			query.Set("start-after", q.After)
		}
		if q.IsShallow {
			query.Set("delimiter", "/")
		}

		for {
			page, err := b.page(ctx, query)
			if !yield(page, err) || err != nil || !page.IsTruncated {
				return
			}
			query.Set("continuation-token", page.NextContinuationToken)
		}
	}
}

func (b *Bucket) page(ctx context.Context, query url.Values) (*Page, error) {
	r := request{verb: "list", method: http.MethodGet, query: query}
	page := &Page{}
	if _, err := b.call(ctx, r, page); err != nil {
		return nil, err
	}
	// A server that knows only the first version of listings gives no token, and the rest would go unseen.
	if page.IsTruncated && page.NextContinuationToken == "" {
		return nil, b.explain(errNotS3, r)
	}

	if page.EncodingType == "url" {
		for i := range page.Objects {
			page.Objects[i].Name = unescape(page.Objects[i].Name)
		}
		for i := range page.Folders {
			page.Folders[i] = unescape(page.Folders[i])
		}
	}
	return page, nil
}

func unescape(escaped string) string {
	if name, err := url.QueryUnescape(escaped); err == nil {
		return name
	}
	return escaped
}

// Objects yields, in order, those that a query picks. An error is the last thing that it yields.
func (b *Bucket) Objects(ctx context.Context, q Query) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for page, err := range b.Pages(ctx, q) {
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, object := range page.Objects {
				if !yield(object, nil) {
					return
				}
			}
		}
	}
}
