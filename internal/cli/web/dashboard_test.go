//go:build unix

package web

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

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

func newRequest(t *testing.T, method, url string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	testenv.Must(t, err)
	return request
}

func TestDashboardShowsAndCancelsRuns(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	u.Fake(config.LocalName)
	r := u.Submit("{name: job, run: 'true'}")
	dashboard := NewDashboard(u.Client)
	address := serve(t, dashboard)
	ask := func(method, path, query string) string {
		_, body := send(t, newRequest(t, method, "http://"+address+path+"?token="+dashboard.token+query))
		return body
	}

	clienttest.Contains(t, ask(http.MethodGet, "/", ""), pageStart, "connect-src 'self'")
	clienttest.Contains(t, ask(http.MethodGet, "/runs", ""), r.ID(), `"state":"queued"`)
	clienttest.Contains(t, ask(http.MethodGet, "/reports", "&runs=job"), `"problems":null`, `"state":"queued"`)
	clienttest.Contains(t, ask(http.MethodGet, "/reports", "&runs=nope"), problem.UnknownRun)
	clienttest.Contains(t, ask(http.MethodPost, "/cancel", "&run=job"), `"result":true`)
	clienttest.Contains(t, ask(http.MethodGet, "/reports", "&runs=job"), `"state":"cancelled"`)
}

func TestDashboardNeedsItsTokenAndItsOwnName(t *testing.T) {
	dashboard := NewDashboard(clienttest.NewUser(t, nil).Client)
	address := serve(t, dashboard)

	status, _ := send(t, newRequest(t, http.MethodGet, "http://"+address+"/runs?token=wrong"))
	clienttest.Equal(t, "the status with a wrong token", status, http.StatusForbidden)

	misnamed := newRequest(t, http.MethodGet, "http://"+address+"/runs?token="+dashboard.token)
	misnamed.Host = "site.invalid:80"
	status, _ = send(t, misnamed)
	clienttest.Equal(t, "the status under another name", status, http.StatusForbidden)
}
