package web

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// A Dashboard serves the live pages to whoever has its token.
type Dashboard struct {
	client *client.Client
	token  string

	mu       sync.Mutex
	dossiers map[string]*client.Dossier
	listed   []run.Summary
	listedAt time.Time
}

// NewDashboard returns one with a new token.
func NewDashboard(c *client.Client) *Dashboard {
	return &Dashboard{client: c, token: rand.Text(), dossiers: map[string]*client.Dossier{}}
}

// Address is what a browser must open.
func (d *Dashboard) Address(l net.Listener) string {
	return "http://" + l.Addr().String() + "/?token=" + d.token
}

// Serve answers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context, l net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _ = writePage(w, nil, "'self'") }) // the browser may have gone
	mux.Handle("GET /runs", answer(d.list))
	mux.Handle("GET /reports", answer(d.reports))
	mux.Handle("POST /cancel", answer(d.cancel))
	server := &http.Server{Handler: d.guard(mux), ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // nothing is written
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// guard keeps out other users of this machine, and sites whose names lead to it. There is no
// cookie, since a browser would send that to every other port too.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		if !slices.Contains([]string{"127.0.0.1", "localhost"}, host) || subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("token")), []byte(d.token)) == 0 {
			http.Error(w, "open the address that `sortie ui` has printed", http.StatusForbidden)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Frame-Options", "DENY")
		next.ServeHTTP(w, r)
	})
}

// answer serves a result or a problem, both as a success, since the page shows either.
func answer(handle func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"result": result, "problems": problem.From(err)}) // the browser may have gone
	})
}

// list spares the schedulers: the longer they take, and however many tabs are open, the less often they are asked.
func (d *Dashboard) list(r *http.Request) (_ any, err error) {
	d.mu.Lock()
	listed, isFresh := d.listed, time.Now().Before(d.listedAt)
	d.mu.Unlock()
	if began := time.Now(); !isFresh {
		var all client.Listing
		all, err = d.client.List(r.Context(), client.Filter{})
		listed = all.Runs
		d.mu.Lock()
		defer d.mu.Unlock()
		d.listed, d.listedAt = listed, time.Now().Add(min(50*time.Since(began), 30*time.Second))
	}
	return listed, err
}

const keptDossiers = 32

func (d *Dashboard) reports(r *http.Request) (any, error) {
	var dossiers []*client.Dossier
	for ref := range strings.SplitSeq(r.URL.Query().Get("runs"), ",") {
		e, err := d.client.Index.Find(ref, client.Here())
		if err != nil {
			return nil, err
		}
		d.mu.Lock()
		if d.dossiers[e.Run.ID] == nil {
			if len(d.dossiers) == keptDossiers {
				clear(d.dossiers)
			}
			d.dossiers[e.Run.ID] = d.client.Dossier(e)
		}
		dossiers = append(dossiers, d.dossiers[e.Run.ID])
		d.mu.Unlock()
	}
	return client.Reports(r.Context(), dossiers)
}

func (d *Dashboard) cancel(r *http.Request) (any, error) {
	e, err := d.client.Index.Find(r.URL.Query().Get("run"), client.Here())
	if err != nil {
		return nil, err
	}
	return true, d.client.RequestCancel(r.Context(), e)
}
