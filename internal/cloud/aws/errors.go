package aws

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// An Error is a server's refusal.
type Error struct {
	XMLName xml.Name `xml:"Error"`
	Status  int      `xml:"-"`
	// Code and Message are empty in the answer to a HEAD, which has no body.
	Code    string
	Message string
	// Region is the bucket's, if the server has named it.
	Region string

	// isRerouted is set if the next try will take another route.
	isRerouted bool
}

func (e *Error) Error() string {
	code := cmp.Or(e.Code, fmt.Sprint(e.Status, " ", http.StatusText(e.Status)))
	if e.Message == "" {
		return text.Printable(code)
	}
	return text.Printable(code + ": " + e.Message)
}

func newError(status int, body []byte) *Error {
	e := &Error{Status: status}
	_ = xml.Unmarshal(body, e) // A proxy answers in a form of its own, and then the status says all.
	return e
}

func readError(response *http.Response) *Error {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	e := newError(response.StatusCode, body)
	e.Region = cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), e.Region)
	return e
}

// The codes that more than one place looks for.
const (
	badDigest    = "BadDigest"
	noSuchBucket = "NoSuchBucket"
)

// Status returns the HTTP status of the refusal in err, or 0.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}

// IsMissing reports whether err says that an object or an upload is not there. A bucket that is missing does not count.
func IsMissing(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == http.StatusNotFound && refusal.Code != noSuchBucket
}

// IsUnimplemented reports whether err says that the server lacks something that the call asked for.
func IsUnimplemented(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.Status == http.StatusNotImplemented || refusal.Code == "NotImplemented")
}

// A networkError is a call that got no whole answer.
type networkError struct{ error }

func (e networkError) Unwrap() error { return e.error }

var errNotS3 = errors.New("the answer is not one of S3's")

const (
	checkNetwork  = "check your network, and try again"
	checkEndpoint = "check " + endpointVariable + ", or the profile's endpoint_url"
)

// explain gives a call's error its id and its fix.
func (b *Bucket) explain(err error, r request) error {
	id, fix := b.advise(err)
	if id == "" {
		return err
	}
	object := b.Address(cmp.Or(r.name, r.query.Get("prefix")))
	return problem.Errorf(id, "cannot %s %s on %s: %w", r.verb, object, b.Server(), err).WithFix("%s", fix)
}

// advise returns no id for an error that is neither the network's nor the server's.
func (b *Bucket) advise(err error) (id, fix string) {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return b.adviseOnRefusal(refusal)
	}
	_, isNetworks := errors.AsType[networkError](err)
	switch {
	case errors.Is(err, errNotS3):
		return problem.CloudRequestInvalid, checkEndpoint + "; it must be the address of the API, and not of a web console"
	case isUntrusted(err):
		return problem.CloudRequestInvalid, "set " + caBundleVariable + " to a file with the certificate of its authority"
	case isNetworks:
		return problem.CloudUnavailable, checkNetwork + "; for a server other than Amazon's, " + checkEndpoint
	}
	return "", ""
}

func (b *Bucket) adviseOnRefusal(e *Error) (id, fix string) {
	const elsewhere = "if the bucket is on another server, set " + endpointVariable
	switch e.Code {
	case noSuchBucket:
		return problem.FileNotFound, "correct the bucket's name; " + elsewhere
	case "InvalidAccessKeyId", "SignatureDoesNotMatch":
		return problem.NoCredentials, "correct the keys; " + elsewhere
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		return problem.NoCredentials, logIn
	case "RequestTimeTooSkewed":
		return problem.CloudRequestInvalid, "set this machine's clock right"
	case badDigest:
		return problem.FileChanging, "try again, once the file has stopped changing"
	}

	isDenied := e.Status == http.StatusForbidden || e.Status == http.StatusUnauthorized
	switch {
	case isDenied && b.isAnonymous:
		return problem.NoCredentials, logIn
	case isDenied:
		return problem.BucketAccessDenied, "check whose keys these are; they need s3:ListBucket and s3:GetObject, " +
			"and to keep runs there also s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload"
	case e.Status == http.StatusInsufficientStorage:
		return problem.DiskFull, "free some space there; `sortie rm` and `sortie gc` free what old runs hold"
	case e.isPassing():
		return problem.CloudUnavailable, "try again later"
	}
	return problem.CloudRequestInvalid, checkEndpoint + ", and the bucket's own settings"
}
