package ssh

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/target"
)

// Serve answers one client for the site that open returns, until the client hangs
// up and all that it began is finished.
func Serve(r io.Reader, w io.Writer, open func() (*target.Site, error)) {
	farEnd(r, w, func(r io.Reader, w io.Writer) { serveCalls(r, w, sync.OnceValues(open)) })
}

func serveCalls(r io.Reader, w io.Writer, open func() (*target.Site, error)) {
	var busy sync.RWMutex
	mux := http.NewServeMux()
	handle := func(path string, h handler) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			busy.RLock()
			defer busy.RUnlock()
			site, err := open()
			if err == nil {
				err = h(site, w, r)
			}
			if err != nil {
				w.WriteHeader(http.StatusInternalServerError)
				_ = json.NewEncoder(w).Encode(toWire(err)) // nobody is left to tell
			}
		})
	}
	handle("/check", method((*target.Site).Check))
	handle("/survey", method((*target.Site).Survey))
	handle("/submit", method((*target.Site).Submit))
	handle("/files", method((*target.Site).Files))
	handle("/examine", method((*target.Site).Examine))
	handle("/image", method((*target.Site).FindImage))
	handle("/gc", method((*target.Site).GC))
	handle("/cancel", method(func(s *target.Site, ctx context.Context, id string) (any, error) { return nil, s.Cancel(ctx, id) }))
	handle("/watch", serveWatch)
	handle("/dial", serveDial)
	handle("/store/get", serveGet)
	handle("/store/gather", serveGather)
	handle("/store/", serveStore)

	hungUp := make(chan struct{})
	listener := &oneConn{conns: make(chan net.Conn, 1), closed: hungUp}
	listener.conns <- pipeConn{r, w, sync.OnceFunc(func() { close(hungUp) })}
	server := &http.Server{Handler: mux, Protocols: protocols(), HTTP2: tuning, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Hour}
	_ = server.Serve(listener) // it ends when the one connection does
	busy.Lock()
	defer busy.Unlock()
}

type handler func(*target.Site, http.ResponseWriter, *http.Request) error

// method serves a call whose argument and result are JSON.
func method[In, Out any](call func(*target.Site, context.Context, In) (Out, error)) handler {
	return func(site *target.Site, w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			return err
		}
		out, err := call(site, r.Context(), in)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(out)
	}
}

func serveWatch(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	var q target.Query
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
		return err
	}
	for update, err := range site.Watch(r.Context(), q) {
		f := frame{Update: update}
		if err != nil {
			f.Error = toWire(err)
		}
		if writeFrame(w, f) != nil || q.Follow && http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	return nil
}

func storeOf(site *target.Site, r *http.Request) dir.Store {
	root, cache := site.Dirs()
	if r.URL.Query().Get("cache") == "true" {
		return cache
	}
	return root
}

func serveGet(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	off, _ := strconv.ParseInt(r.URL.Query().Get("off"), 10, 64)
	body, err := storeOf(site, r).Get(r.Context(), r.URL.Query().Get("key"), off)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.CopyBuffer(w, struct{ io.Reader }{body}, make([]byte, 128<<10)); err != nil {
		panic(http.ErrAbortHandler) // the way to tell the client that the body is not whole
	}
	return nil
}

func serveStore(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	ctx, s, key := r.Context(), storeOf(site, r), r.URL.Query().Get("key")
	switch r.URL.Path {
	case "/store/put":
		return s.PutStream(ctx, key, r.Body, r.ContentLength)
	case "/store/create":
		data, err := io.ReadAll(r.Body)
		if err != nil {
			return err
		}
		return s.Create(ctx, key, data)
	case "/store/delete":
		return s.Delete(ctx, key)
	}
	entries, err := store.Entries(ctx, s, key)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(entries)
}

// oneConn is a listener that has a single connection, and closes with it.
type oneConn struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return pipeConn{}.LocalAddr() }
