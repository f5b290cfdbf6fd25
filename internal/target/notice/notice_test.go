package notice_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"text/template"
	"time"
	"unicode/utf8"

	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target/notice"
	"github.com/sortie/sortie/test/testenv"
)

func failure() notice.Notice {
	started := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	return notice.Notice{
		Event: notice.Ended,
		Summary: run.Summary{
			ID: "1t6qtcwern5m", Name: "train", Target: "cedar", State: run.Failed, Message: "exited with 1",
			Started: &started, Ended: new(started.Add(7 * time.Minute)),
		},
		Cause:       "exception",
		Explanation: "ValueError in <module>",
		Fix:         "see train.py",
		Metrics:     map[string]float64{"loss": 0.25, "accuracy": 0.9},
		Chain:       []run.Summary{{ID: "1t6qtcwern5z", Name: "eval", State: run.Queued}},
	}
}

const failureText = `train (1t6qtcwern5m) failed on cedar after 7m: exited with 1
cause: exception: ValueError in <module>
fix: see train.py
last metrics: accuracy 0.9, loss 0.25
also: eval (1t6qtcwern5z) not started`

// A webhook gives its answers in turn, and keeps the last request. A code of 0 is no answer.
type webhook struct {
	codes  []int
	calls  int
	header http.Header
	body   map[string]any
}

func (w *webhook) RoundTrip(request *http.Request) (*http.Response, error) {
	code := w.codes[min(w.calls, len(w.codes)-1)]
	w.calls++
	w.header = request.Header
	if err := json.NewDecoder(request.Body).Decode(&w.body); err != nil {
		return nil, err
	}
	if code == 0 {
		return nil, errors.New("lookup " + request.URL.Hostname() + ": no such host")
	}
	quotesURL := io.NopCloser(strings.NewReader(request.URL.String()))
	return &http.Response{StatusCode: code, Header: http.Header{"Location": {"https://elsewhere.example"}}, Body: quotesURL}, nil
}

func post(t *testing.T, url string) *webhook {
	w := &webhook{codes: []int{http.StatusNoContent}}
	testenv.Must(t, notice.Poster{Transport: w}.Post(t.Context(), url, failure()))
	return w
}

func TestEachServiceFindsTheText(t *testing.T) {
	w := post(t, "https://ntfy.example/topic")
	for field, want := range map[string]string{
		"id": "1t6qtcwern5m", "state": "failed", "cause": "exception", "fix": "see train.py", "text": failureText, "content": failureText,
	} {
		if w.body[field] != want {
			t.Errorf("%s is %q, want %q", field, w.body[field], want)
		}
	}

	// ntfy fills these headers in from the body, as Go templates.
	for header, want := range map[string]string{"X-Title": "train failed on cedar", "X-Message": failureText} {
		var shown strings.Builder
		testenv.Must(t, template.Must(template.New("").Parse(w.header.Get(header))).Execute(&shown, w.body))
		if shown.String() != want || w.header.Get("X-Template") != "yes" {
			t.Errorf("%s gives %q, want %q", header, &shown, want)
		}
	}

	forSlack, _ := post(t, "https://hooks.slack.com/services/T/B/x").body["text"].(string)
	if !strings.Contains(forSlack, "in &lt;module&gt;") {
		t.Errorf("Slack gets %q", forSlack)
	}
}

func TestTextFitsDiscordAndCountsALargeChain(t *testing.T) {
	n := failure()
	n.Chain = make([]run.Summary, 300)
	if want := "also 300 runs: 300 not started"; !strings.HasSuffix(n.Text(), want) {
		t.Errorf("%q lacks %q", n.Text(), want)
	}
	n.Message = strings.Repeat("é", 3000)
	n.Explanation = n.Message
	n.Fix = n.Message
	if text := n.Text(); len(text) > 2000 || !utf8.ValidString(text) {
		t.Errorf("the text has %d bytes: %q", len(text), text)
	}
}

func TestPostTriesAgainOnlyWhereThatMayHelpAndNeverShowsTheURL(t *testing.T) {
	for _, c := range []struct {
		codes     []int
		wantCalls int
		wantError string
	}{
		{[]int{0, 429, 503, 200}, 4, ""},
		{[]int{404}, 1, "the webhook answered 404 Not Found"},
		{[]int{301}, 1, "the webhook answered 301 Moved Permanently"},
		{[]int{0}, -1, "the webhook cannot be reached: lookup its host: no such host"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var debug bytes.Buffer
			trace.Enable(&debug)
			defer trace.Disable()

			w := &webhook{codes: c.codes}
			poster := notice.Poster{Transport: w, Patience: time.Minute}
			var said string
			if err := poster.Post(t.Context(), "https://s3cret.example/s3cret?key=s3cret", failure()); err != nil {
				said = err.Error()
			}
			if said != c.wantError || c.wantCalls > 0 && w.calls != c.wantCalls {
				t.Errorf("%v: %d calls, and the error %q", c.codes, w.calls, said)
			}
			if debug.Len() == 0 || strings.Contains(debug.String(), "s3cret") {
				t.Errorf("%v: --debug shows %q", c.codes, &debug)
			}
		})
	}
}
