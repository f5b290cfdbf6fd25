package aws

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/aws/smithy-go/encoding/httpbinding"
)

// MaxParts is the most that an upload may have.
const MaxParts = 10_000

// An Upload is an object that is being written in parts. Its parts are billed until it is completed or aborted.
type Upload struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// A Part is one that the server has taken. The first has the number 1.
type Part struct {
	Number int    `xml:"PartNumber"`
	ETag   string `xml:"ETag"`
}

// StartUpload begins one. If an answer is lost, that leaves an upload with no parts, which costs nothing.
func (b *Bucket) StartUpload(ctx context.Context, name, writer string) (Upload, error) {
	var answer struct {
		ID string `xml:"UploadId"`
	}
	_, err := b.call(ctx, request{
		verb:   "write",
		method: http.MethodPost,
		name:   name,
		query:  url.Values{"uploads": {""}},
		header: http.Header{writerHeader: {writer}},
	}, &answer)
	return Upload{Name: name, ID: answer.ID}, err
}

func (u Upload) request(method string) request {
	return request{verb: "write", method: method, name: u.Name, query: url.Values{"uploadId": {u.ID}}}
}

func (u Upload) partRequest(number int) request {
	r := u.request(http.MethodPut)
	r.query.Set("partNumber", strconv.Itoa(number))
	return r
}

// PutPart sends a part.
func (b *Bucket) PutPart(ctx context.Context, u Upload, number int, body *io.SectionReader) (Part, error) {
	r := u.partRequest(number)
	r.body = body
	header, err := b.call(ctx, r, nil)
	return Part{Number: number, ETag: header.Get("ETag")}, err
}

// CopyPart has the server take a part from one of the bucket's objects, unless that has changed.
func (b *Bucket) CopyPart(ctx context.Context, u Upload, number int, from Object, off, length int64) (Part, error) {
	r := u.partRequest(number)
	r.header = b.copyHeader(from)
	r.header.Set("X-Amz-Copy-Source-Range", fmt.Sprintf("bytes=%d-%d", off, off+length-1))
	part := Part{Number: number}
	_, err := b.call(ctx, r, &part)
	return part, err
}

// Copy has the server copy one of the bucket's objects, unless that has changed.
func (b *Bucket) Copy(ctx context.Context, name string, from Object) error {
	r := request{verb: "write", method: http.MethodPut, name: name, header: b.copyHeader(from)}
	_, err := b.call(ctx, r, &struct{}{})
	return err
}

func (b *Bucket) copyHeader(from Object) http.Header {
	const escapeSlashes = false
	return http.Header{
		"X-Amz-Copy-Source":          {httpbinding.EscapePath("/"+b.Name+"/"+from.Name, escapeSlashes)},
		"X-Amz-Copy-Source-If-Match": {from.ETag},
	}
}

// CompleteUpload joins the parts, which are in order, into the object.
func (b *Bucket) CompleteUpload(ctx context.Context, u Upload, parts []Part) error {
	list, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
		Parts   []Part   `xml:"Part"`
	}{Parts: parts})
	if err != nil {
		return err
	}
	r := u.request(http.MethodPost)
	r.body = io.NewSectionReader(bytes.NewReader(list), 0, int64(len(list)))
	_, err = b.call(ctx, r, &struct{}{})
	return err
}

// AbortUpload frees the parts of an upload, if it is still there.
func (b *Bucket) AbortUpload(ctx context.Context, u Upload) error {
	_, err := b.call(ctx, u.request(http.MethodDelete), nil)
	if IsMissing(err) {
		return nil
	}
	return err
}
