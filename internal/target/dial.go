package target

import (
	"context"
	"net"
	"time"

	"github.com/sortie/sortie/internal/backend"
)

// A Dialer is a target from which its nodes can be reached.
type Dialer interface {
	// Dial connects to a TCP address as the target sees it. The connection lasts no longer than ctx.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Dial implements Dialer.
func (s *Site) Dial(ctx context.Context, address string) (net.Conn, error) {
	dial := dialTCP
	if forwarder, ok := s.backend.(backend.Forwarder); ok {
		dial = forwarder.Dial
	}
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, nil
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	return dialer.DialContext(ctx, "tcp", address)
}
