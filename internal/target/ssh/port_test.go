//go:build unix

package ssh

import (
	"context"
	"io"
	"io/fs"
	"net"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

type forwardFunc = func(ctx context.Context, port string) (net.Conn, error)

func forwardHere(ctx context.Context, port string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+port)
}

// getLarge reads a value from a platform that forwards in this way. It returns once every runner has ended.
func getLarge(t *testing.T, forward forwardFunc) (runners int) {
	config := configAt(testenv.Dir(t, map[string]string{"model": "the weights"}))
	var servers sync.WaitGroup
	client := newPlatformClient("lab", func(context.Context) (backend.Shell, error) {
		runners++
		near, far := net.Pipe()
		servers.Go(func() { Serve(far, far, func() (*target.Site, error) { return target.Open(config) }) })
		return backend.Shell{Conn: near, Forward: forward}, nil
	})

	value, err := client.Store().(store.LargeGetter).GetLarge(t.Context(), "model", 4)
	testenv.Must(t, err)
	data, err := io.ReadAll(value)
	testenv.Must(t, err)
	testenv.Equal(t, "the value", string(data), "weights")

	testenv.Must(t, client.Close())
	servers.Wait()
	return runners
}

func TestPortServesItsClientAndNoStranger(t *testing.T) {
	runners := getLarge(t, func(ctx context.Context, port string) (net.Conn, error) {
		stranger, err := forwardHere(ctx, port)
		testenv.Must(t, err)
		defer stranger.Close()
		testenv.Must(t, greeting{role: rolePort}.write(stranger))
		answer, _ := io.ReadAll(stranger)
		testenv.Equal(t, "what a stranger gets", string(answer), "")
		return forwardHere(ctx, port)
	})
	testenv.Equal(t, "the runners", runners, 1)
}

func TestLargeValueComesThroughTheShellIfNoPortDoes(t *testing.T) {
	for name, forward := range map[string]forwardFunc{
		"refused": func(context.Context, string) (net.Conn, error) { return nil, fs.ErrPermission },
		"leads nowhere": func(context.Context, string) (net.Conn, error) {
			near, far := net.Pipe()
			return near, far.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Equal(t, "the runners", getLarge(t, forward), 2)
		})
	}
}
