//go:build linux

package fakegoogle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"

	"github.com/sortie/sortie/test/fakegoogle/discovery"
)

// A call is a request, as a handler sees it.
type call struct {
	// method is its id in the discovery documents.
	method                     string
	caller, path, quotaProject string
	// args are the parts of the path that vary.
	args  []string
	query url.Values
	body  object
	// content is what an upload carries.
	content []byte
}

func (r call) last() string { return r.args[len(r.args)-1] }

// A refusal is an answer that is an error.
type refusal struct {
	code    int
	message string
	// reason and consumer go into its details.
	reason, consumer string
}

func refuse(code int, format string, args ...any) refusal {
	return refusal{code: code, message: fmt.Sprintf(format, args...)}
}

func (r refusal) body(service string) object {
	metadata := object{"service": service, "consumer": "projects/" + cmp.Or(r.consumer, Number)}
	details := object{"reason": r.reason, "metadata": metadata}
	return object{"error": object{"code": r.code, "message": r.message, "details": []any{details}}}
}

// A handler answers with JSON or a refusal, and runs with the lock held. With no serve, the objectStore answers.
type handler struct {
	permission string
	serve      func(*Cloud, call) any
}

// handlers holds one for each method that is served, by id.
var handlers = map[string]handler{}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isAnswered := c.dispatch(w, r); !isAnswered {
		panic(http.ErrAbortHandler)
	}
}

// dispatch serves a request. It returns false if the connection is to be dropped.
func (c *Cloud) dispatch(w http.ResponseWriter, r *http.Request) bool {
	for _, m := range c.methods {
		if args, ok := m.Match(r); ok {
			return c.serve(w, r, m, args)
		}
	}

	_, password, _ := r.BasicAuth()
	switch {
	case !strings.HasPrefix(r.URL.Path, "/v2/"):
		c.t.Errorf("Google has no %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	case password == User:
		c.serveRegistry(w, r)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	return true
}

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request, m *discovery.Method, args []string) bool {
	data := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := data.ReadFrom(r.Body); err != nil {
		return false
	}
	r.Body = io.NopCloser(bytes.NewReader(data.Bytes()))
	request := call{
		method:       m.ID,
		caller:       strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
		path:         r.URL.Path,
		quotaProject: r.Header.Get("X-Goog-User-Project"),
		args:         args,
		query:        r.URL.Query(),
	}
	if err := request.readBody(r.Header.Get("Content-Type"), data.Bytes()); err != nil {
		c.t.Errorf("%s: %v", m.ID, err)
	}
	// The address of an upload's next chunk is Google's own, and is in no document.
	if wrong := m.Violations(request.query, request.body); wrong != nil && !request.query.Has("upload_id") {
		c.t.Errorf("%s: %s", m.ID, strings.Join(wrong, "; "))
	}

	fault, status, answer := c.handle(w.Header(), m, request)
	isDropped := fault == LoseReply || fault == Hang
	if isDropped {
		w = httptest.NewRecorder()
	}
	if answer == nil {
		c.storage.serve(w, r, request)
	} else {
		w.WriteHeader(status)
		_, _ = w.Write(answer) // The caller may have gone.
	}
	if fault == Hang {
		<-r.Context().Done()
	}
	return !isDropped
}

// readBody parts a request's body into its JSON and any content that it uploads.
func (r *call) readBody(contentType string, data []byte) error {
	switch {
	case r.query.Has("upload_id") || r.query.Get("uploadType") == "media":
		r.content = data
		return nil
	case r.query.Get("uploadType") == "multipart":
		return r.readParts(contentType, data)
	case len(data) == 0:
		return nil
	case !strings.HasPrefix(contentType, "application/json"):
		return fmt.Errorf("its JSON is sent as %q", contentType)
	}
	return json.Unmarshal(data, &r.body)
}

func (r *call) readParts(contentType string, data []byte) error {
	_, parameters, err := mime.ParseMediaType(contentType)
	if err != nil {
		return err
	}
	parts := multipart.NewReader(bytes.NewReader(data), parameters["boundary"])
	description, err := parts.NextPart()
	if err != nil {
		return err
	}
	if err := json.NewDecoder(description).Decode(&r.body); err != nil {
		return err
	}
	content, err := parts.NextPart()
	if err != nil {
		return err
	}
	r.content, err = io.ReadAll(content)
	return err
}

// handle notes a call and does its work. The answer is nil if that is left to the objectStore.
func (c *Cloud) handle(header http.Header, m *discovery.Method, r call) (fault Fault, status int, answer []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, m.ID)
	if c.Intercept != nil {
		fault = c.Intercept(m.ID, r.caller)
	}
	header.Set("Date", c.clock().Format(http.TimeFormat))

	value := c.answer(m, r, fault)
	if value == nil {
		return fault, 0, nil
	}
	status = http.StatusOK
	if refused, ok := value.(refusal); ok {
		status = refused.code
		value = refused.body(m.Host())
	}
	answer, _ = json.Marshal(value) // It is plain data, which only the lock keeps still.
	return fault, status, answer
}

func (c *Cloud) answer(m *discovery.Method, r call, fault Fault) any {
	ofConsumer, isRefused := c.checkConsumer(m.Host(), r)
	h := handlers[m.ID]
	switch {
	case fault > Hang:
		return refuse(int(fault), "%s", http.StatusText(int(fault)))
	case !slices.Contains(slices.Collect(maps.Values(tokens)), r.caller):
		return refuse(http.StatusUnauthorized, "Request had invalid authentication credentials.")
	case isRefused:
		return ofConsumer
	case !c.mayCall(r, h.permission):
		return refuse(http.StatusForbidden, "Permission '%s' denied on resource", h.permission)
	case strings.HasPrefix(m.ID, "storage.") && len(r.args) > 0 && c.foreign[r.args[0]]:
		return refuse(http.StatusForbidden, "You do not have %s access to the Google Cloud Storage bucket.", h.permission)
	case h.serve != nil:
		return h.serve(c, r)
	}
	return nil
}
