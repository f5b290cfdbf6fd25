package google

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
)

// tracing logs each HTTP call for --debug.
type tracing struct {
	next http.RoundTripper
}

func (t tracing) RoundTrip(request *http.Request) (*http.Response, error) {
	if !trace.IsEnabled() {
		return t.next.RoundTrip(request)
	}
	call := trace.Begin(trace.Cloud, request.Method, "url", showURL(request.URL), "attempt", attemptOf(request.Context()))
	response, err := t.next.RoundTrip(request)

	switch {
	case err != nil:
		call.End(err)
	case response.StatusCode < http.StatusBadRequest:
		call.End(nil, "status", response.StatusCode)
	default:
		// Google's message is left out, since it can quote the request.
		reasons := api.NewError(response.StatusCode, peek(response)).Reasons
		call.End(nil, "status", response.StatusCode, "reason", strings.Join(reasons, ","))
	}
	return response, err
}

type attemptKey struct{}

// withAttempt tells the trace which attempt at a call this is.
func withAttempt(ctx context.Context, attempt int) context.Context {
	return context.WithValue(ctx, attemptKey{}, attempt)
}

func attemptOf(ctx context.Context) int {
	if attempt, ok := ctx.Value(attemptKey{}).(int); ok {
		return attempt
	}
	return 1
}

// shownParameters are those whose values are known to give no access to anything.
var shownParameters = map[string]bool{
	"alt":               true,
	"delimiter":         true,
	"filter":            true,
	"force":             true,
	"generation":        true,
	"ifGenerationMatch": true,
	"name":              true,
	"prefix":            true,
	"project":           true,
	"queuedResourceId":  true,
	"repositoryId":      true,
	"requestId":         true,
	"secretId":          true,
	"startOffset":       true,
	"uploadType":        true,
}

// transferID matches the end of a path by which a registry lets its bearer write or read a layer.
var transferID = text.Pattern(`/(uploads|downloads)/.+`)

// showURL returns an address without any password, signature or id of an upload.
func showURL(address *url.URL) string {
	shown := address.Scheme + "://" + address.Host + transferID().ReplaceAllString(address.EscapedPath(), "/$1/...")
	query := address.Query()
	for name := range query {
		if !shownParameters[name] {
			query.Del(name)
		}
	}
	if len(query) == 0 {
		return shown
	}
	return shown + "?" + query.Encode()
}
