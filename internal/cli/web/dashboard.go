package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/experiments"
	"github.com/sortie/sortie/internal/client/report"
)

// A Dashboard serves the live pages to whoever has its token.
type Dashboard struct {
	client  *client.Client
	token   string
	table   *experiments.Table
	builder *report.Builder
}

// NewDashboard returns a dashboard with a new token.
func NewDashboard(c *client.Client) *Dashboard {
	return &Dashboard{client: c, token: rand.Text(), table: experiments.NewTable(c), builder: report.NewBuilder()}
}

// Address is what a browser must open.
func (d *Dashboard) Address(listener net.Listener) string {
	return "http://" + listener.Addr().String() + "/?token=" + d.token
}

// Serve answers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { d.table.Run(ctx) })
	background.Go(func() { d.client.WarnOfStrays(ctx) })

	server := &http.Server{
		Handler:           requireOwnName(d.routes()),
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	// The server stores nothing, so it need not finish its requests.
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (d *Dashboard) routes() http.Handler {
	private := http.NewServeMux()
	private.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_ = writeDashboard(w) // The browser may have gone.
	})
	private.Handle("POST /table", call(d.tableChanges))
	private.Handle("POST /page", call(d.page))
	private.Handle("POST /curves", call(d.curves))
	private.Handle("POST /files", call(d.files))
	private.Handle("POST /log", call(d.logPart))
	private.Handle("POST /search", call(d.searchLogs))
	private.Handle("POST /cancel", call(d.cancel))

	all := http.NewServeMux()
	all.Handle("/", d.requireToken(private))
	all.HandleFunc("GET /file", d.serveFile)
	return all
}

// requireOwnName keeps out sites whose names lead to this machine.
func requireOwnName(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		if host != "127.0.0.1" && host != "localhost" {
			refuse(w)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

// requireToken keeps out other users of this machine. There is no cookie, since a browser would send that to every other port too.
func (d *Dashboard) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isSameSecret(r.URL.Query().Get("token"), d.token) {
			refuse(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isSameSecret(given, wanted string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(wanted)) == 1
}

func refuse(w http.ResponseWriter) {
	http.Error(w, "open the address that `sortie ui` has printed", http.StatusForbidden)
}
