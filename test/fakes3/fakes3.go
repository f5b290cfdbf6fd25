// Package fakes3 is a small S3 server in memory, whose answers a test can spoil.
// It has one bucket, and checks no signature: package seaweed starts a real server.
package fakes3

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Bucket is the name of its bucket.
const Bucket = "bucket"

// A Server is both a handler, and a transport that needs no socket. Its fields are set before its first call.
type Server struct {
	// PageSize is the most names in one page of a listing.
	PageSize int
	// IsPublic lets in calls that are not signed.
	IsPublic bool
	// Intercept, if set, sees each call first. It may answer itself, or call serve and then change the answer.
	Intercept func(r *http.Request, serve func() *http.Response) (*http.Response, error)

	mu      sync.Mutex
	objects map[string]object
	uploads map[string]*upload
	// started counts the uploads.
	started int
}

type object struct {
	data     []byte
	writer   string
	modified time.Time
}

const writerHeader = "X-Amz-Meta-Sortie-Writer"

// New returns a server whose bucket is empty.
func New() *Server {
	return &Server{PageSize: 1000, objects: map[string]object{}, uploads: map[string]*upload{}}
}

// Env returns variables that lead to a server at an endpoint, and to nothing of the user's own.
func Env(endpoint string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL":            endpoint,
		"AWS_REGION":                  "us-east-1",
		"AWS_ACCESS_KEY_ID":           "tests",
		"AWS_SECRET_ACCESS_KEY":       "only-for-the-tests",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
	}
}

// Set writes an object.
func (s *Server) Set(name, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[name] = object{data: []byte(content), modified: time.Now()}
}

// Names lists the objects.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Uploads counts those that are neither completed nor aborted.
func (s *Server) Uploads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.uploads)
}

// ErrLost is what a call fails with whose answer never arrives.
var ErrLost error = syscall.ECONNRESET

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	serve := func() *http.Response {
		recorder := httptest.NewRecorder()
		s.ServeHTTP(recorder, r)
		return recorder.Result()
	}
	if s.Intercept == nil {
		return serve(), nil
	}
	return s.Intercept(r, serve)
}

// Refusal returns an answer with an error's code.
func Refusal(status int, code string) *http.Response {
	recorder := httptest.NewRecorder()
	refuse(recorder, status, code)
	return recorder.Result()
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as the test wants</Message></Error>", code)
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Server", "fakes3")
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body) // One that is cut short fails its checksum.
	}
	sum := md5.Sum(body)
	given := r.Header.Get("Content-MD5")
	bucket, name := locate(r)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch query := r.URL.Query(); {
	case bucket != Bucket:
		refuse(w, http.StatusNotFound, "NoSuchBucket")
	case r.Header.Get("Authorization") == "" && !query.Has("X-Amz-Signature") && !s.IsPublic:
		refuse(w, http.StatusForbidden, "AccessDenied")
	case given != "" && given != base64.StdEncoding.EncodeToString(sum[:]):
		refuse(w, http.StatusBadRequest, "BadDigest")
	case name == "":
		s.list(w, query)
	case query.Has("uploads"):
		s.startUpload(w, r)
	case query.Has("uploadId"):
		s.continueUpload(w, r, name, body)
	default:
		s.serveObject(w, r, name, body)
	}
}

// locate returns the bucket and the object that a call is for.
func locate(r *http.Request) (bucket, name string) {
	path := strings.TrimPrefix(r.URL.Path, "/")
	if strings.HasPrefix(r.Host, Bucket+".") {
		return Bucket, path
	}
	bucket, name, _ = strings.Cut(path, "/")
	return bucket, name
}

func etagOf(data []byte) string { return fmt.Sprintf(`"%x"`, md5.Sum(data)) }

func (s *Server) serveObject(w http.ResponseWriter, r *http.Request, name string, body []byte) {
	found, exists := s.objects[name]
	switch {
	case r.Method == http.MethodDelete:
		delete(s.objects, name)
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*":
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodPut:
		s.objects[name] = object{data: s.receive(w, r, body), writer: r.Header.Get(writerHeader), modified: time.Now()}
	case !exists:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	default:
		w.Header().Set("ETag", etagOf(found.data))
		w.Header().Set(writerHeader, found.writer)
		http.ServeContent(w, r, "", found.modified, bytes.NewReader(found.data))
	}
}

// receive answers a PUT, and returns its content: the body, or what it copies.
func (s *Server) receive(w http.ResponseWriter, r *http.Request, body []byte) []byte {
	source, isCopy := strings.CutPrefix(r.Header.Get("X-Amz-Copy-Source"), "/"+Bucket+"/")
	if !isCopy {
		w.Header().Set("ETag", etagOf(body))
		return body
	}

	data := s.objects[source].data
	var first, last int
	if _, err := fmt.Sscanf(r.Header.Get("X-Amz-Copy-Source-Range"), "bytes=%d-%d", &first, &last); err == nil {
		data = data[first : last+1]
	}
	fmt.Fprintf(w, "<CopyResult><ETag>%s</ETag></CopyResult>", etagOf(data))
	return data
}
