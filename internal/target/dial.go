package target

import (
	"context"
	"net"
	"time"
)

// A Dialer is a target from which its nodes can be reached.
type Dialer interface {
	// Dial connects to a TCP address as the target sees it. The connection lasts no longer than ctx.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Dial implements Dialer.
func (*Site) Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, nil
}
