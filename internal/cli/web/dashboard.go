package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// A Dashboard serves the live pages to whoever has its token.
type Dashboard struct {
	client *client.Client
	token  string

	mu sync.Mutex
	// builders holds those of the runs that have been looked at, by the runs' ids.
	builders map[string]*report.Builder
	// listed is the last list of runs, which is served again until listedUntil.
	listed      []run.Summary
	listedUntil time.Time
}

// NewDashboard returns a dashboard with a new token.
func NewDashboard(c *client.Client) *Dashboard {
	return &Dashboard{client: c, token: rand.Text(), builders: map[string]*report.Builder{}}
}

// Address is what a browser must open.
func (d *Dashboard) Address(listener net.Listener) string {
	return "http://" + listener.Addr().String() + "/?token=" + d.token
}

// Serve answers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_ = writeDashboard(w) // The browser may have gone.
	})
	mux.Handle("GET /runs", jsonHandler(d.listRuns))
	mux.Handle("GET /reports", jsonHandler(d.buildReports))
	mux.Handle("POST /cancel", jsonHandler(d.cancelRun))
	server := &http.Server{
		Handler:           d.requireToken(mux),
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

// requireToken keeps out other users of this machine, and sites whose names lead to it. There is no
// cookie, since a browser would send that to every other port too.
func (d *Dashboard) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		isLoopback := host == "127.0.0.1" || host == "localhost"
		hasToken := subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("token")), []byte(d.token)) == 1
		if !isLoopback || !hasToken {
			http.Error(w, "open the address that `sortie ui` has printed", http.StatusForbidden)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Frame-Options", "DENY")
		next.ServeHTTP(w, r)
	})
}

// jsonHandler serves a result or a problem, both as a success, since the page shows either.
func jsonHandler(handle func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		answer := map[string]any{"result": result, "problems": problem.From(err)}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // The browser may have gone.
	})
}

// listRuns spares the schedulers: the longer they take, the less often they are asked, however many tabs are open.
func (d *Dashboard) listRuns(r *http.Request) (any, error) {
	d.mu.Lock()
	listed := d.listed
	isFresh := time.Now().Before(d.listedUntil)
	d.mu.Unlock()
	if isFresh {
		return listed, nil
	}

	began := time.Now()
	listing, err := d.client.List(r.Context(), client.Filter{})
	if err != nil {
		return nil, err
	}
	lifetime := min(50*time.Since(began), 30*time.Second)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = listing.Runs
	d.listedUntil = time.Now().Add(lifetime)
	return listing.Runs, nil
}

func (d *Dashboard) buildReports(r *http.Request) (any, error) {
	var builders []*report.Builder
	for ref := range strings.SplitSeq(r.URL.Query().Get("runs"), ",") {
		found, err := d.client.FindRun(r.Context(), ref, client.Here())
		if err != nil {
			return nil, err
		}
		builders = append(builders, d.builderFor(found))
	}
	return report.Build(r.Context(), builders)
}

// keptBuilders bounds the memory that a dashboard takes.
const keptBuilders = 32

func (d *Dashboard) builderFor(r *client.Run) *report.Builder {
	d.mu.Lock()
	defer d.mu.Unlock()
	if builder := d.builders[r.ID()]; builder != nil {
		return builder
	}
	if len(d.builders) == keptBuilders {
		clear(d.builders)
	}
	builder := report.NewBuilder(r)
	d.builders[r.ID()] = builder
	return builder
}

func (d *Dashboard) cancelRun(r *http.Request) (any, error) {
	found, err := d.client.FindRun(r.Context(), r.URL.Query().Get("run"), client.Here())
	if err != nil {
		return nil, err
	}
	return true, found.RequestCancel(r.Context())
}
