//go:build unix

package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

const unknownRun = "1t6qtcwern5m"

func configAt(root string) backend.Config {
	return backend.Config{Target: plan.Target{Name: "box", Kind: "ssh"}, Access: backend.Access{Host: "box", Root: root}}
}

// A pipeHost serves a site in this process.
type pipeHost struct {
	open    func() (*target.Site, error)
	servers sync.WaitGroup
	// link is the far end of the newest connection.
	link net.Conn
}

func (h *pipeHost) dial(context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	h.link = far
	h.servers.Go(func() { Serve(far, far, h.open) })
	return bondOfOneLane(near), nil
}

func newPipeClient(t *testing.T, c backend.Config) (*Client, *pipeHost) {
	host := &pipeHost{open: func() (*target.Site, error) { return target.Open(c) }}
	client := NewClient("box", host.dial)
	t.Cleanup(func() {
		_ = client.Close()
		host.servers.Wait()
	})
	return client, host
}

func TestStoreConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		client, _ := newPipeClient(t, configAt(t.TempDir()))
		return client.Store()
	})
}

func TestCacheIsApartFromTheStore(t *testing.T) {
	config := configAt(t.TempDir())
	config.Cache = t.TempDir()
	client, _ := newPipeClient(t, config)

	testenv.Must(t, client.Cache().Create(t.Context(), "key", []byte("cached")))
	if data, err := store.Read(t.Context(), client.Cache(), "key"); string(data) != "cached" {
		t.Errorf("the cache has %q, %v", data, err)
	}
	if _, err := store.Read(t.Context(), client.Store(), "key"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store gives %v", err)
	}
}

func TestGatherGoesOnAfterAnErrorOrAShortRead(t *testing.T) {
	root := testenv.Dir(t, map[string]string{"a": "first", "empty": "", "folder/b": "second"})
	client, _ := newPipeClient(t, configAt(root))

	var got []string
	keys := []string{"a", "missing", "empty", "folder", "folder/b"}
	for value, err := range client.Store().(store.Gatherer).Gather(t.Context(), keys) {
		if err != nil {
			got = append(got, fmt.Sprint("error, missing: ", errors.Is(err, fs.ErrNotExist)))
			continue
		}
		start, err := io.ReadAll(io.LimitReader(value, 3))
		testenv.Must(t, err)
		got = append(got, string(start))
	}
	if strings.Join(got, "|") != "fir|error, missing: true||error, missing: false|sec" {
		t.Errorf("got %q", got)
	}
}

func TestErrorsKeepTheirProblemsAndSentinels(t *testing.T) {
	client, host := newPipeClient(t, backend.Config{})
	full := problem.Errorf(problem.DiskFull, "the disk is full").WithFix("free some")
	host.open = func() (*target.Site, error) { return nil, errors.Join(full, backend.ErrUnknownOutcome) }

	ctx := t.Context()
	errorOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"FindImage": errorOf(client.FindImage(ctx, target.ImageQuery{})),
		"Survey":    errorOf(client.Survey(ctx, plan.Target{})),
		"Check":     errorOf(client.Check(ctx, target.CheckRequest{})),
		"Submit":    errorOf(client.Submit(ctx, target.Submission{})),
		"Files":     errorOf(client.Files(ctx, unknownRun)),
		"Examine":   errorOf(client.Examine(ctx, target.ExamineRequest{})),
		"GC":        errorOf(client.GC(ctx, time.Hour)),
		"Cancel":    client.Cancel(ctx, unknownRun),
		"Watch":     errorOf(watchAll(ctx, client, target.Query{})),
		"Dial":      errorOf(client.Dial(ctx, "")),
	} {
		if !errors.Is(err, backend.ErrUnknownOutcome) || errors.Is(err, fs.ErrNotExist) || problem.First(err) != full {
			t.Errorf("%s gives %#v", name, err)
		}
	}
}

// watchAll returns a watch's updates up to its first error.
func watchAll(ctx context.Context, t target.Target, q target.Query) ([]target.Update, error) {
	var updates []target.Update
	for update, err := range t.Watch(ctx, q) {
		if err != nil {
			return updates, err
		}
		updates = append(updates, update)
	}
	return updates, nil
}

func TestCallsReachTheSite(t *testing.T) {
	client, _ := newPipeClient(t, configAt(t.TempDir()))
	ctx := t.Context()
	if err := client.Cancel(ctx, unknownRun); !problem.Has(err, problem.RunNotFound) {
		t.Errorf("a cancel of an unknown run gives %v", err)
	}

	p := &plan.Plan{
		ID:     unknownRun,
		Name:   "demo",
		Target: plan.Target{Kind: "ssh"},
		Roles:  []plan.Role{{Name: "main", Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "true"}}},
	}
	testenv.Must(t, store.CreateJSON(ctx, client.Store(), run.Folder(p.ID).Plan(), p))
	updates, err := watchAll(ctx, client, target.Query{Runs: []string{p.ID}})
	testenv.Must(t, err)
	if len(updates) != 1 || updates[0].View == nil || updates[0].View.Name != "demo" {
		t.Errorf("a watch gives %+v", updates)
	}
}

func TestFramesCarryRawBytesAndErrors(t *testing.T) {
	var wire bytes.Buffer
	chunk := &target.Chunk{End: 3, Data: []byte("\xff\x00\n")}
	testenv.Must(t, (&frameWriter{w: &wire}).write(frame{Update: target.Update{Chunk: chunk}}))
	first := bytes.Clone(wire.Bytes())
	testenv.Must(t, (&frameWriter{w: &wire}).write(frame{Error: toWire(fs.ErrExist)}))

	frames := &frameReader{r: &wire}
	update, err := frames.next()
	if err != nil || update.Chunk.End != 3 || string(update.Chunk.Data) != "\xff\x00\n" {
		t.Errorf("the first is %+v, %v", update.Chunk, err)
	}
	if _, err := frames.next(); !errors.Is(err, fs.ErrExist) {
		t.Errorf("the second is %v", err)
	}
	if _, err := frames.next(); !errors.Is(err, io.EOF) {
		t.Errorf("the end is %v", err)
	}

	cut := &frameReader{r: bytes.NewReader(first[:len(first)-1])}
	if _, err := cut.next(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a frame that is cut short gives %v", err)
	}
}

func TestTunnelCarriesBothDirections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	client, _ := newPipeClient(t, configAt(t.TempDir()))

	tunnel, err := client.Dial(t.Context(), listener.Addr().String())
	testenv.Must(t, err)
	service, err := listener.Accept()
	testenv.Must(t, err)
	defer service.Close()

	passesOn(t, service, tunnel)
	passesOn(t, tunnel, service)
	testenv.Must(t, tunnel.Close())
	if rest, _ := io.ReadAll(service); len(rest) > 0 {
		t.Errorf("after the close the service reads %q", rest)
	}
}

// passesOn checks that what is written to from can be read from to.
func passesOn(t *testing.T, from io.Writer, to io.Reader) {
	t.Helper()
	_, err := io.WriteString(from, "ping")
	testenv.Must(t, err)
	got := make([]byte, 4)
	if _, err := io.ReadFull(to, got); err != nil || string(got) != "ping" {
		t.Fatalf("it reads %q, %v", got, err)
	}
}

func TestLostConnectionIsNotTheEndOfAValue(t *testing.T) {
	// The value is larger than HTTP/2's window, so it cannot all be on its way.
	root := testenv.Dir(t, map[string]string{"large": "", "small": "again"})
	testenv.Must(t, os.Truncate(root+"/large", 64<<20))
	client, host := newPipeClient(t, configAt(root))

	value, err := client.Store().Get(t.Context(), "large", 0)
	testenv.Must(t, err)
	defer value.Close()
	testenv.Must(t, host.link.Close())
	_, err = io.Copy(io.Discard, value)
	if !problem.Has(err, problem.ConnectionLost) || errors.Is(err, io.EOF) {
		t.Fatalf("the read ends with %v", err)
	}

	if data, err := store.Read(t.Context(), client.Store(), "small"); string(data) != "again" {
		t.Errorf("the next call gives %q, %v", data, err)
	}
}

func TestFailedDialAnswersForTheCallsThatFollowAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := 0
		refused := errors.New("refused")
		client := NewClient("box", func(context.Context) (net.Conn, error) {
			dials++
			return nil, refused
		})
		callAndCount := func(want int) {
			t.Helper()
			if err := client.Cancel(t.Context(), unknownRun); !errors.Is(err, refused) || dials != want {
				t.Errorf("after %d dials the error is %v", dials, err)
			}
		}

		callAndCount(1)
		callAndCount(1)
		time.Sleep(redialPause)
		callAndCount(2)
	})
}

func TestRelayJoinsItsHub(t *testing.T) {
	near, far := net.Pipe()
	b := newClientBond()
	defer b.close()
	go serveBond(far, far, func(stream io.ReadWriter) { _, _ = io.Copy(stream, stream) })
	firstCtx, leaveFirst := context.WithCancel(t.Context())
	firstLeft := make(chan struct{})
	go func() {
		defer close(firstLeft)
		_ = greeting{role: roleHub, bond: b.id}.write(near)
		b.runLane(firstCtx, near)
	}()
	passesOn(t, b, b)

	lane, err := b.openLane(t.Context(), func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			serveBond(far, far, nil)
		}()
		return near, nil
	})
	testenv.Must(t, err)
	go b.runLane(context.Background(), lane)

	// Only the relay is left to carry this.
	leaveFirst()
	<-firstLeft
	passesOn(t, b, b)
}

func TestLargeChunksTravelCompressed(t *testing.T) {
	var wire bytes.Buffer
	writer := &frameWriter{w: &wire}
	logs := [][]byte{bytes.Repeat([]byte("step 1\n"), 9000), bytes.Repeat([]byte("loss \xff\n"), 5000)}
	for _, log := range logs {
		testenv.Must(t, writer.write(frame{Update: target.Update{Chunk: &target.Chunk{Data: log}}}))
	}
	if wire.Len() > len(logs[0])/4 {
		t.Errorf("%d bytes travel", wire.Len())
	}

	reader := &frameReader{r: &wire}
	for _, log := range logs {
		update, err := reader.next()
		testenv.Must(t, err)
		testenv.Equal(t, "the chunk is as it was", bytes.Equal(update.Chunk.Data, log), true)
	}
}
