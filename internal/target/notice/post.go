package notice

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/trace"
)

// A Poster sends notices. No error and no line of --debug has any part of a webhook's URL.
type Poster struct {
	Transport http.RoundTripper
	// Patience is how long a webhook that is out of reach, or busy, is tried again.
	Patience time.Duration
}

// Transport returns one that uses the proxy which these variables name, if any.
func Transport(env map[string]string) http.RoundTripper {
	either := func(name string) string {
		if value := env[name]; value != "" {
			return value
		}
		return env[strings.ToLower(name)]
	}
	proxies := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	proxyFor := proxies.ProxyFunc()
	return &http.Transport{
		Proxy:             func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		DisableKeepAlives: true,
	}
}

// body adds to a notice the fields that the chat services read.
type body struct {
	Notice
	Title string `json:"title"`
	// Text is Slack's, and Content is Discord's.
	Text    string `json:"text"`
	Content string `json:"content"`
	// AllowedMentions keeps Discord from taking an @everyone in a job's error for a call to everyone.
	AllowedMentions mentions `json:"allowed_mentions"`
}

type mentions struct {
	Parse []string `json:"parse"`
}

// slackEscapes keep Slack from taking <module> for a link, or <!channel> for a call.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func encode(n Notice, to *url.URL) ([]byte, error) {
	text := n.Text()
	b := body{Notice: n, Title: n.Title(), Text: text, Content: text, AllowedMentions: mentions{Parse: []string{}}}
	if strings.HasPrefix(to.Hostname(), "hooks.slack") {
		b.Text = slackEscapes.Replace(text)
	}
	return json.Marshal(b)
}

// requestTimeout bounds one try.
const requestTimeout = 30 * time.Second

// Post sends a notice to a webhook.
func (p Poster) Post(ctx context.Context, webhook string, n Notice) error {
	to, err := url.Parse(webhook)
	if err != nil {
		return errors.New("the webhook is not a URL")
	}
	data, err := encode(n, to)
	if err != nil {
		return err
	}

	deadline := time.Now().Add(p.Patience)
	pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
	for {
		call := trace.Begin(trace.Webhook, "post", "run", n.ID)
		mayPass, err := p.postOnce(ctx, to, data)
		call.End(err)

		wait := pause.Next()
		if err == nil || !mayPass || time.Now().Add(wait).After(deadline) {
			return err
		}
		if backoff.Sleep(ctx, wait) != nil {
			return err
		}
	}
}

// postOnce reports, with an error, whether another try may go better.
func (p Poster) postOnce(ctx context.Context, to *url.URL, data []byte) (mayPass bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(data))
	if err != nil {
		return false, withoutURL(err, to)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "sortie")
	// With these, ntfy shows two fields of the body, and not all of its JSON.
	request.Header.Set("X-Template", "yes")
	request.Header.Set("X-Title", "{{.title}}")
	request.Header.Set("X-Message", "{{.content}}")

	// A redirect would turn the POST into a GET, which succeeds and shows nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Transport: p.Transport, CheckRedirect: stay}
	response, err := client.Do(request)
	if err != nil {
		return true, withoutURL(err, to)
	}
	defer response.Body.Close()

	// The answer's own words are left out, since they may quote the URL.
	code := response.StatusCode
	if code >= http.StatusOK && code < http.StatusMultipleChoices {
		return false, nil
	}
	mayPass = code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	return mayPass, fmt.Errorf("the webhook answered %d %s", code, http.StatusText(code))
}

// withoutURL words an error of the HTTP client without the URL that it quotes. Some services have the secret in the host.
func withoutURL(err error, to *url.URL) error {
	if ofURL, ok := errors.AsType[*url.Error](err); ok {
		err = ofURL.Err
	}
	hide := strings.NewReplacer(to.Host, "its host", to.Hostname(), "its host")
	return errors.New("the webhook cannot be reached: " + hide.Replace(err.Error()))
}
