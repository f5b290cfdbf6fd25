//go:build linux

package save

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/testenv"
)

// sink takes Cloud Storage's uploads, and only counts their bytes.
func sink(received *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		sent := r.Header.Get("Content-Range")
		switch {
		case sent != "":
			received.Add(n)
			if !isLastChunk(sent) {
				w.Header().Set("X-Http-Status-Code-Override", "308")
			}
		case r.URL.Query().Get("uploadType") == "resumable":
			w.Header().Set("Location", "http://"+r.Host+"/upload/storage/v1/session")
		}
		fmt.Fprintln(w, "{}")
	}
}

// isLastChunk reads a Content-Range, whose total may be * until the last chunk.
func isLastChunk(contentRange string) bool {
	var first, last, total int64
	_, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &first, &last, &total)
	if err != nil {
		return !strings.HasSuffix(contentRange, "/*")
	}
	return last+1 == total
}

// A splitStore sends large values through the real client for Cloud Storage, and keeps the rest.
type splitStore struct {
	*bucket
	large *gcs.Store
}

func (s splitStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if body.Size() > packSize {
		return s.large.Put(ctx, key, body)
	}
	return s.bucket.Put(ctx, key, body)
}

// BenchmarkLargeCheckpoint saves a sparse 12 GB file while the job runs, and reports the peak memory of this whole process.
func BenchmarkLargeCheckpoint(b *testing.B) {
	const size = 12 << 30
	var received atomic.Int64
	server := httptest.NewServer(sink(&received))
	defer server.Close()
	client := google.Connect(server.URL, shell.Environ{"CLOUDSDK_AUTH_ACCESS_TOKEN": "token"})
	for b.Loop() {
		received.Store(0)
		remote := gcs.Open(&google.Project{Client: client}, "gs://bucket")
		a := mustBegin(b, splitStore{bucket: newBucket(), large: remote}, 1, 1)
		a.nodes[0].write(map[string]string{"model": ""})
		testenv.Must(b, os.Truncate(filepath.Join(a.nodes[0].work, "model"), size))
		a.wait(3)
		state, err := a.nodes[0].Read(b.Context())
		testenv.Must(b, err)
		if _, bytes := state.Totals(); bytes != size || received.Load() != size {
			b.Fatalf("the save lists %d bytes, and %d have arrived", bytes, received.Load())
		}
	}
	status, err := os.ReadFile("/proc/self/status")
	testenv.Must(b, err)
	kB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	testenv.Must(b, err)
	b.ReportMetric(float64(kB)/1024, "MB")
	b.ReportMetric(200, "MB-wanted")
}
