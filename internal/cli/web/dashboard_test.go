//go:build unix

package web

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

// serve starts a dashboard on loopback until the test ends, and returns its host and port.
func serve(t *testing.T, dashboard *Dashboard) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	done := make(chan error)
	go func() { done <- dashboard.Serve(t.Context(), listener) }()
	t.Cleanup(func() { testenv.Must(t, <-done) })
	return listener.Addr().String()
}

func send(t *testing.T, request *http.Request) (status int, body string) {
	t.Helper()
	browser := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := browser.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, string(data)
}

func newRequest(t *testing.T, method, url, body string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	return request
}

func TestDashboardShowsAndCancelsRuns(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	u.Fake(config.LocalName)
	r := u.Submit("{name: job, run: 'true'}")
	dashboard := NewDashboard(u.Client)
	address := serve(t, dashboard)
	ask := func(method, path, request string) string {
		_, body := send(t, newRequest(t, method, "http://"+address+path+"?token="+dashboard.token, request))
		return body
	}

	clienttest.Contains(t, ask(http.MethodGet, "/", ""), pageStart, "connect-src 'self'")
	clienttest.Contains(t, ask(http.MethodPost, "/table", `{}`), r.ID(), `"state":"queued"`)
	clienttest.Contains(t, ask(http.MethodPost, "/page", `{"runs": ["job"]}`), `"problems":null`, `"state":"queued"`)
	clienttest.Contains(t, ask(http.MethodPost, "/page", `{"runs": ["nope", "job"]}`), problem.UnknownRun, `"state":"queued"`)
	clienttest.Contains(t, ask(http.MethodPost, "/curves", `[{"runs": ["job"], "smoothing": 1}]`), problem.BadValue)
	clienttest.Contains(t, ask(http.MethodPost, "/log", `{"run": "job"}`), problem.NoSuchLog)
	clienttest.Contains(t, ask(http.MethodPost, "/cancel", `{"run": "job"}`), `"result":true`)
	clienttest.Contains(t, ask(http.MethodPost, "/page", `{"runs": ["job"]}`), `"state":"cancelled"`)
}

func TestDashboardNeedsItsTokenAndItsOwnName(t *testing.T) {
	dashboard := NewDashboard(clienttest.NewUser(t, nil).Client)
	address := serve(t, dashboard)

	status, _ := send(t, newRequest(t, http.MethodPost, "http://"+address+"/table?token=wrong", "{}"))
	clienttest.Equal(t, "the status with a wrong token", status, http.StatusForbidden)

	misnamed := newRequest(t, http.MethodPost, "http://"+address+"/table?token="+dashboard.token, "{}")
	misnamed.Host = "site.invalid:80"
	status, _ = send(t, misnamed)
	clienttest.Equal(t, "the status under another name", status, http.StatusForbidden)
}

func TestAKeyOpensOnlyItsRunsFiles(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	own := u.Submit("run: 'true'").ID()
	other := u.Submit("run: 'true'").ID()
	clienttest.WriteOutputs(t, fake, own, map[string]string{"notes": "own"})
	clienttest.WriteOutputs(t, fake, other, map[string]string{"notes": "other"})
	dashboard := NewDashboard(u.Client)
	server := "http://" + serve(t, dashboard)
	key := dashboard.fileKey(own)

	for path, want := range map[string]int{
		dashboard.fileAddress(own) + "&path=notes":                                http.StatusOK,
		dashboard.fileAddress(own) + "&path=missing":                              http.StatusNotFound,
		dashboard.fileAddress(own) + "&path=../" + other + "/outputs/notes":       http.StatusNotFound,
		dashboard.fileAddress(own) + "&attempt=1&process=../../../plan.json":      http.StatusNotFound,
		dashboard.fileAddress(own) + "&picture=../../" + other + "/outputs/notes": http.StatusNotFound,
		"/file?path=notes&run=" + other + "&key=" + key:                           http.StatusForbidden,
		"/file?path=notes&run=" + own:                                             http.StatusForbidden,
		"/?token=" + key:                                                          http.StatusForbidden,
	} {
		status, _ := send(t, newRequest(t, http.MethodGet, server+path, ""))
		testenv.Equal(t, path, status, want)
	}
}

func TestOnlyWhatIsNamedAsAPageIsServedAsOne(t *testing.T) {
	for _, c := range []struct{ name, start, want string }{
		{"plot.HTML", "<p>", "text/html; charset=utf-8"},
		{"plot.svg", "<svg>", "image/svg+xml"},
		{"notes", "<html><script>", "text/plain; charset=utf-8"},
		{"data.xml", "<?xml version='1.0'?>", "text/plain; charset=utf-8"},
		{"empty.txt", "", "text/plain; charset=utf-8"},
		{"model.pt", "PK\x03\x04\x00", "application/octet-stream"},
	} {
		header := http.Header{}
		describeFile(header, c.name, []byte(c.start), nil)
		testenv.Equal(t, "the type of "+c.name, header.Get("Content-Type"), c.want)
		testenv.Equal(t, "the policy of "+c.name, header.Get("Content-Security-Policy"), sandboxPolicy)
	}
}
