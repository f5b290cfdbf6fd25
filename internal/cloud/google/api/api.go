// Package api makes the calls to Google Cloud that sortie needs, as plain REST.
//
// Each API has a file, whose structs hold only the fields that sortie uses. Users read some of
// them in `sortie check`, so their fields are in the order of the alphabet, as in Google's documents.
// A test holds every path, parameter and field to Google's discovery documents.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Client makes the calls. Its HTTP client must add the credentials, and do any retrying.
type Client struct {
	HTTP *http.Client
}

// A call is a request whose body, if it has one, is sent as JSON.
type call struct {
	verb    string
	address string
	query   url.Values
	body    any
}

func get(address string) call { return call{verb: http.MethodGet, address: address} }

func remove(address string) call { return call{verb: http.MethodDelete, address: address} }

func post(address string, body any) call {
	return call{verb: http.MethodPost, address: address, body: body}
}

// empty is the body of a call that must have one, and has nothing to say.
type empty struct{}

// with returns the call with one more parameter. An empty value is left out.
func (r call) with(name, value string) call {
	if value == "" {
		return r
	}
	query := url.Values{}
	maps.Copy(query, r.query)
	query[name] = append(query[name], value)
	r.query = query
	return r
}

// escapePart makes a name one part of a path, whatever it holds.
func escapePart(name string) string {
	return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// joinParts returns the path that has these parts.
func joinParts(parts ...string) string {
	escaped := make([]string, len(parts))
	for i, part := range parts {
		escaped[i] = escapePart(part)
	}
	return strings.Join(escaped, "/")
}

// escapeName makes a path of a resource's full name, such as projects/lab/secrets/one.
func escapeName(name string) string { return (&url.URL{Path: name}).EscapedPath() }

// request returns the call as an HTTP request that can be repeated.
func (r call) request(ctx context.Context) (*http.Request, error) {
	if r.body == nil {
		return r.requestWith(ctx, "", nil)
	}
	body, err := json.Marshal(r.body)
	if err != nil {
		return nil, err
	}
	return r.requestWith(ctx, "application/json", body)
}

func (r call) requestWith(ctx context.Context, contentType string, body []byte) (*http.Request, error) {
	address := r.address + "?" + r.with("prettyPrint", "false").query.Encode()
	request, err := http.NewRequestWithContext(ctx, r.verb, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	return request, nil
}

// send returns the answer to a request, or an *Error if Google has refused it.
func (c Client) send(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", "sortie")
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}

	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorSize)) // The status says the most.
	return nil, NewError(response.StatusCode, body)
}

// sendForHeader is send for an answer whose body does not matter.
func (c Client) sendForHeader(request *http.Request) (http.Header, error) {
	response, err := c.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // This only keeps the connection for the next call.
	return response.Header, nil
}

// do makes a call whose answer does not matter.
func (c Client) do(ctx context.Context, r call) error {
	request, err := r.request(ctx)
	if err != nil {
		return err
	}
	_, err = c.sendForHeader(request)
	return err
}

// decode makes a call, and reads its answer into a value. It returns when Google gave the answer.
func (c Client) decode(ctx context.Context, r call, into any) (time.Time, error) {
	request, err := r.request(ctx)
	if err != nil {
		return time.Time{}, err
	}
	response, err := c.send(request)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(response.Body)
	if err != nil {
		return time.Time{}, &url.Error{Op: r.verb, URL: r.address, Err: err}
	}
	if err := json.Unmarshal(body, into); err != nil {
		return time.Time{}, fmt.Errorf("reading the answer of %s: %w", r.address, err)
	}

	date, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		date = time.Now()
	}
	return date, nil
}

// A dated resource notes when Google described it, so that its age needs no other clock than Google's.
type dated interface {
	setSeen(time.Time)
}

func noteDate(resource any, date time.Time) {
	if resource, ok := resource.(dated); ok {
		resource.setSeen(date)
	}
}

// fetch makes a call whose answer is a T.
func fetch[T any](ctx context.Context, c Client, r call) (*T, error) {
	answer := new(T)
	date, err := c.decode(ctx, r, answer)
	if err != nil {
		return nil, err
	}
	noteDate(answer, date)
	return answer, nil
}

// list returns what all the pages of a listing have in a field. With an error it returns the pages before that.
func list[T any](ctx context.Context, c Client, r call, field string) ([]T, error) {
	var all []T
	token := ""
	for {
		var page map[string]json.RawMessage
		date, err := c.decode(ctx, r.with("pageToken", token), &page)
		if err != nil {
			return all, err
		}

		items, err := fieldOf[[]T](page, field)
		if err != nil {
			return all, err
		}
		for i := range items {
			noteDate(&items[i], date)
		}
		all = append(all, items...)

		token, err = fieldOf[string](page, "nextPageToken")
		if err != nil || token == "" {
			return all, err
		}
	}
}

// fieldOf reads one field of a page. Google leaves out those that are empty.
func fieldOf[T any](page map[string]json.RawMessage, field string) (T, error) {
	var value T
	if page[field] == nil {
		return value, nil
	}
	if err := json.Unmarshal(page[field], &value); err != nil {
		return value, fmt.Errorf("reading a listing's %s: %w", field, err)
	}
	return value, nil
}

// Seconds writes a duration as most of the APIs take it.
func Seconds(d time.Duration) string { return fmt.Sprintf("%ds", d/time.Second) }

// A Status says why a job or an operation has failed.
type Status struct {
	Message string `json:"message,omitempty"`
}
