package aws

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sortie/sortie/internal/lib/trace"
)

// A request is one call, which may be sent many times.
type request struct {
	// verb says what it does to the object, for messages.
	verb   string
	method string
	// name is the object's, or "" for a call to the bucket.
	name   string
	query  url.Values
	header http.Header
	body   *io.SectionReader
}

// open makes a call, and returns its answer with the body unread.
func (b *Bucket) open(ctx context.Context, r request) (*http.Response, error) {
	var response *http.Response
	err := b.repeat(ctx, func(try int) (err error) {
		response, err = b.send(ctx, r, try) //nolint:bodyclose // The caller does.
		return err
	})
	return response, b.explain(err, r)
}

// call makes a call, and reads its answer into a struct, unless that is nil.
func (b *Bucket) call(ctx context.Context, r request, into any) (http.Header, error) {
	var header http.Header
	err := b.repeat(ctx, func(try int) error {
		response, err := b.send(ctx, r, try)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		header = response.Header
		return decode(response.Body, into)
	})
	return header, b.explain(err, r)
}

// maxAnswer is far more than a page of the longest names takes.
const maxAnswer = 32 << 20

func decode(body io.Reader, into any) error {
	data, err := io.ReadAll(io.LimitReader(body, maxAnswer))
	if err != nil {
		return networkError{err}
	}
	if into == nil {
		return nil
	}

	// A call that takes long is answered with 200 at once, and can still fail.
	if failure := newError(http.StatusInternalServerError, data); failure.Code != "" {
		return failure
	}
	if xml.Unmarshal(data, into) != nil {
		return errNotS3
	}
	return nil
}

// send sends a request once. Any answer but a success is an *Error.
func (b *Bucket) send(ctx context.Context, r request, try int) (*http.Response, error) {
	found, err := b.client.settings()
	if err != nil {
		return nil, err
	}
	via := b.routeWith(found)
	prepared, err := b.prepare(ctx, found, via, r)
	if err != nil {
		return nil, err
	}

	// The query is left out, since it can hold the id of an upload.
	shown := url.URL{Scheme: prepared.URL.Scheme, Host: prepared.URL.Host, Path: prepared.URL.Path}
	call := trace.Begin(trace.Cloud, r.method, "url", shown.String(), "attempt", try)
	response, err := b.client.network().RoundTrip(prepared)
	if err != nil {
		call.End(err)
		return nil, networkError{err}
	}
	b.client.reached.Store(true)
	b.setSoftware(response.Header.Get("Server"))
	if response.StatusCode < http.StatusMultipleChoices {
		call.End(nil, "status", response.StatusCode)
		return response, nil
	}

	refusal := readError(response)
	call.End(nil, "status", refusal.Status, "reason", refusal.Code)
	refusal.isRerouted = b.reroute(via, refusal)
	return nil, refusal
}

// unsignedPayload stands for a body in a signature. Its Content-MD5 is signed, and every server checks that.
const unsignedPayload = "UNSIGNED-PAYLOAD"

var signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })

// prepare returns a request, signed.
func (b *Bucket) prepare(ctx context.Context, s *settings, via route, r request) (*http.Request, error) {
	address := b.url(s, via, r.name)
	address.RawQuery = strings.ReplaceAll(r.query.Encode(), "+", "%20")
	prepared, err := http.NewRequestWithContext(ctx, r.method, address.String(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(prepared.Header, r.header)
	if r.body != nil {
		if err := setBody(prepared, r.body); err != nil {
			return nil, err
		}
	}
	if b.isAnonymous {
		return prepared, nil
	}

	keys, err := s.keys(ctx)
	if err != nil {
		return nil, err
	}
	prepared.Header.Set("X-Amz-Content-Sha256", unsignedPayload)
	return prepared, signer.SignHTTP(ctx, keys, prepared, unsignedPayload, "s3", via.region, time.Now())
}

// setBody reads a body through for its checksum. The server refuses what does not match it.
func setBody(prepared *http.Request, body *io.SectionReader) error {
	size := body.Size()
	sum := md5.New()
	_, err := io.CopyN(sum, io.NewSectionReader(body, 0, size), size)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}

	prepared.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(sum.Sum(nil)))
	prepared.ContentLength = size
	if size > 0 {
		prepared.Body = io.NopCloser(io.NewSectionReader(body, 0, size))
	}
	return nil
}

// MaxURLLife is the longest that S3 lets a signed URL work.
const MaxURLLife = 7 * 24 * time.Hour

// SignedURL returns an address at which anyone can read an object, until its life or the credentials end.
// It makes no call, so the address has the right region only if that is set, or if an earlier call has found it.
func (b *Bucket) SignedURL(ctx context.Context, name string, life time.Duration) (string, error) {
	if life < time.Second || life > MaxURLLife {
		return "", fmt.Errorf("a signed URL cannot last %v", life)
	}
	found, err := b.client.settings()
	if err != nil {
		return "", err
	}
	keys, err := found.keys(ctx)
	if err != nil {
		return "", err
	}

	via := b.routeWith(found)
	address := b.url(found, via, name)
	address.RawQuery = "X-Amz-Expires=" + strconv.Itoa(int(life/time.Second))
	unsigned := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}
	signed, _, err := signer.PresignHTTP(ctx, keys, unsigned, unsignedPayload, "s3", via.region, time.Now())
	return signed, err
}
