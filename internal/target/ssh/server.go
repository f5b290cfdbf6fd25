package ssh

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/target"
)

// Serve answers one client for the site that open returns, until the client hangs
// up and all that it began is finished.
func Serve(r io.Reader, w io.Writer, open func() (*target.Site, error)) {
	// The client's --debug has set this for the server alone, whose log is on by now. No job may inherit it.
	_ = os.Unsetenv(trace.Variable)

	serveBond(r, w, func(stream io.ReadWriter) {
		serveCalls(stream, sync.OnceValues(open))
	})
}

// A handler answers one call. It may return an error only while it has written nothing.
type handler func(*target.Site, http.ResponseWriter, *http.Request) error

var handlers = map[string]handler{
	"/check":          method((*target.Site).Check),
	"/survey":         method((*target.Site).Survey),
	"/submit":         method((*target.Site).Submit),
	"/files":          method((*target.Site).Files),
	"/file":           method((*target.Site).File),
	"/measure":        method((*target.Site).Measure),
	"/examine":        method((*target.Site).Examine),
	"/image":          method((*target.Site).FindImage),
	"/gc":             method((*target.Site).GC),
	"/usage":          method((*target.Site).Usage),
	"/cancel":         serveCancel,
	"/watch":          serveWatch,
	"/dial":           serveDial,
	"/folder/check":   method((*target.Site).CheckFolder),
	"/folder/copy":    serveCopyFiles,
	"/folder/list":    method((*target.Site).ListAll),
	"/input/versions": serveVersions,
	"/input/pieces":   servePieces,
	"/input/splice":   serveSplice,
	"/store/get":      serveGet,
	"/store/gather":   serveGather,
	"/store/put":      servePut,
	"/store/create":   serveCreate,
	"/store/delete":   serveDelete,
	"/store/list":     serveList,
}

func serveCalls(stream io.ReadWriter, open func() (*target.Site, error)) {
	// Each call holds this for reading, so taking it for writing waits for them all.
	var calls sync.RWMutex

	mux := http.NewServeMux()
	for path, h := range handlers {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			calls.RLock()
			defer calls.RUnlock()
			h.serve(open, w, r)
		})
	}
	_ = newServer(mux).Serve(newOneConnListener(stream)) // It ends when the one connection does.

	calls.Lock()
	defer calls.Unlock()
}

// serve runs the handler on the site, and sends any error as a wireError.
func (h handler) serve(open func() (*target.Site, error), w http.ResponseWriter, r *http.Request) {
	site, err := open()
	if err == nil {
		err = h(site, w, r)
	}
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
		_ = json.NewEncoder(w).Encode(toWire(err)) // If this fails, nobody is left to tell.
	}
}

// method returns the handler of a call whose argument and result are JSON.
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

var serveCancel = method(func(site *target.Site, ctx context.Context, id string) (any, error) {
	return nil, site.Cancel(ctx, id)
})

// A oneConnListener has a single connection, and closes with it.
type oneConnListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func newOneConnListener(stream io.ReadWriter) *oneConnListener {
	l := &oneConnListener{conns: make(chan net.Conn, 1), closed: make(chan struct{})}
	closeListener := sync.OnceFunc(func() { close(l.closed) })
	l.conns <- pipeConn{Reader: stream, Writer: stream, close: closeListener}
	return l
}

func (l *oneConnListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (*oneConnListener) Close() error   { return nil }
func (*oneConnListener) Addr() net.Addr { return pipeConn{}.LocalAddr() }
