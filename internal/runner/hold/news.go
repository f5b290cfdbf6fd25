package hold

import (
	"context"
	"net"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
)

// newsPause bounds how often connections can make the host look. Anyone may connect, since nothing is read or sent.
const newsPause = 20 * time.Millisecond

// listenForNews opens a port until ctx ends, and stores its addresses.
func (h *Host) listenForNews(ctx context.Context) error {
	listen := link.ListenOnLoopback
	if h.plan.Target.Traits.HasLoginNode { // Submits are made on that host.
		listen = link.ListenOnNetwork
	}
	listener, addresses, err := listen()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go h.acceptNews(ctx, listener)
	return store.PutJSON(ctx, h.store, h.folder.HoldAddresses(), run.HoldAddresses{Addresses: addresses})
}

func (h *Host) acceptNews(ctx context.Context, listener net.Listener) {
	for {
		if conn, err := listener.Accept(); err == nil {
			_ = conn.Close() // Nothing was written.
			offer(h.news, struct{}{})
		}
		if err := backoff.Sleep(ctx, newsPause); err != nil {
			return
		}
	}
}
