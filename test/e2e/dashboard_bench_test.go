//go:build e2e && linux

package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	byteorder "encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

// sizeFrom returns the number in a variable, by which a benchmark is tried at a smaller size, or else its usual one.
func sizeFrom(b *testing.B, variable string, usual int) int {
	size, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(usual)))
	testenv.Must(b, err)
	return size
}

// timeDashboard starts a new dashboard, and returns the time from that command until its page passes a test.
func (u *user) timeDashboard(tab browser.Tab, fragment, condition string) (time.Duration, *session) {
	tab.Go("about:blank")
	began := time.Now()
	server := u.start("ui").awaits("http://")
	tab.Go(strings.TrimSpace(server.out()) + "#" + fragment)
	tab.Awaits(condition)
	tab.Awaits(painted)
	return time.Since(began), server
}

// painted is a promise that is kept once the browser has drawn what the page holds.
const painted = `await new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(true))))`

func (s *session) interrupt(b *testing.B) {
	testenv.Must(b, s.cmd.Process.Signal(os.Interrupt))
	s.wait()
}

// hasExperimented gives a user copies of one real run, each with its own folder and its own learning rate.
func (u *user) hasExperimented(runs int) {
	const rate = "0.000123456"
	u.write(map[string]string{"train.sh": `echo '{"loss": 0.5, "val/loss": 0.6, "val/accuracy": 0.9, "lr": 0.1}' >>"$SORTIE_METRICS"`})
	u.ok("run", "--no-collect", "--", "sh", "train.sh", "--lr="+rate, "--epochs=20", "--batch=64", "--data=/datasets/corpus", "model.depth=12")
	id := u.status().ID
	files := map[string][]byte{}
	for _, top := range []string{filepath.Join(u.root, "runs", id), filepath.Join(u.home, "index", id+".json")} {
		testenv.Must(u.t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files[path], err = os.ReadFile(path)
			}
			return err
		}))
	}

	for i := range runs - 1 {
		copyID := plan.NewID(time.Now().Add(-time.Duration(i+1) * time.Minute))
		replacer := strings.NewReplacer(id, copyID, rate, fmt.Sprintf("0.%09d", i*7919%runs))
		for path, data := range files {
			path = replacer.Replace(path)
			testenv.Must(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
			testenv.Must(u.t, os.WriteFile(path, []byte(replacer.Replace(string(data))), 0o600))
		}
	}
}

// BenchmarkTableOfRuns times the table of 10,000 runs, from the command to the drawn page, and a sort of it.
// The first time that they are ever shown, their parameters and metrics are read behind the table.
func BenchmarkTableOfRuns(b *testing.B) {
	u := newUser(b, "local")
	u.hasExperimented(sizeFrom(b, "TEST_RUNS", 10_000))
	tab := browser.OpenUnchecked(b, "about:blank")
	began := time.Now()
	first, server := u.timeDashboard(tab, "", `one("td a")`)
	backoff.Until(b.Context(), time.Hour, func() bool {
		return !strings.Contains(browser.Eval[string](tab, `one("header").textContent`), "reading")
	})
	filled := time.Since(began)
	server.interrupt(b)

	var opens, sorts []float64
	for b.Loop() {
		took, server := u.timeDashboard(tab, "", `one("td.parameter")`)
		opens = append(opens, took.Seconds())
		sorts = append(sorts, browser.Eval[float64](tab, `(async (began) => {
			one("th button", "--lr").click();
			`+painted+`;
			return (performance.now() - began) / 1000;
		})(performance.now())`))
		tab.Awaits(`one("td.parameter").textContent == "0.000000000"`)
		server.interrupt(b)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(opens), "s-open")
	b.ReportMetric(median(sorts), "s-sort")
	b.ReportMetric(first.Seconds(), "s-first-open")
	b.ReportMetric(filled.Seconds(), "s-first-filled")
}

// writeEvents writes a TensorBoard event file with one event for each step, which has a value of every metric.
func writeEvents(b *testing.B, path string, metrics, steps int) {
	file, err := os.Create(path)
	testenv.Must(b, err)
	out := bufio.NewWriterSize(file, 1<<20)
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	withChecksum := func(data []byte) []byte {
		sum := crc32.Checksum(data, castagnoli)
		return byteorder.LittleEndian.AppendUint32(data, (sum>>15|sum<<17)+0xa282ead8)
	}
	tags := make([]string, metrics)
	for i := range tags {
		tags[i] = fmt.Sprintf("m/%03d", i)
	}

	random := rand.New(rand.NewPCG(1, 2))
	var summary, event []byte
	for step := range steps {
		summary = summary[:0]
		for _, tag := range tags {
			value := 1/float32(1+step/1000) + random.Float32()/10
			summary = append(summary, 0x0a, byte(len(tag)+7), 0x0a, byte(len(tag))) // A value, and its tag.
			summary = append(summary, tag...)
			summary = byteorder.LittleEndian.AppendUint32(append(summary, 0x15), math.Float32bits(value))
		}
		event = byteorder.LittleEndian.AppendUint64(append(event[:0], 0x09), math.Float64bits(1.7e9+float64(step)))
		event = byteorder.AppendUvarint(append(event, 0x10), uint64(step))
		event = byteorder.AppendUvarint(append(event, 0x2a), uint64(len(summary)))
		event = append(event, summary...)
		_, _ = out.Write(withChecksum(byteorder.LittleEndian.AppendUint64(nil, uint64(len(event))))) // Flush has the error.
		_, _ = out.Write(withChecksum(event))
	}
	testenv.Must(b, out.Flush())
	testenv.Must(b, file.Close())
}

// timeTensorBoard returns the time from TensorBoard's command until it has drawn a plot that reaches the last step.
func timeTensorBoard(b *testing.B, tab browser.Tab, folder string, lastStep int) time.Duration {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(b, err)
	address := "http://" + listener.Addr().String()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	testenv.Must(b, listener.Close())
	tab.Go("about:blank")

	began := time.Now()
	cmd := exec.Command(testenv.Tools(b, "torch")+"/tensorboard", "--logdir", folder, "--host", "127.0.0.1", "--port", port)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var output bytes.Buffer
	cmd.Stderr = &output
	testenv.Must(b, cmd.Start())
	defer func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Its fast loader is a process of its own.
		_ = cmd.Wait()
		b.Logf("TensorBoard used its fast loader: %t", strings.Contains(output.String(), "fast data loading"))
	}()

	hasLastStep := func() bool {
		response, err := http.Get(address + "/data/plugin/scalars/scalars?run=.&tag=m/000")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		points, _ := io.ReadAll(response.Body) // It is asked again.
		return bytes.Contains(points, fmt.Appendf(nil, ", %d, ", lastStep))
	}
	for !hasLastStep() {
		if time.Since(began) > 2*time.Hour {
			b.Fatal("TensorBoard has not read the file")
		}
		time.Sleep(100 * time.Millisecond)
	}
	tab.Go(address)
	tab.Awaits(`one("line-chart canvas, line-chart svg path") && one("line-chart-axis text")`)
	return time.Since(began)
}

// BenchmarkManyMetrics times a run with 150 metrics of a million points each, from the command to the first drawn plot.
// The peer is TensorBoard, on the same event file. sortie's runner reads that while the job runs, and that time is reported too.
func BenchmarkManyMetrics(b *testing.B) {
	steps := sizeFrom(b, "TEST_STEPS", 1_000_000)
	u := newUser(b, "local")
	u.patience = time.Hour
	folder := b.TempDir()
	events := filepath.Join(folder, "events.out.tfevents.1700000000.host")
	writeEvents(b, events, 150, steps)
	harvest := u.timed("run", "--no-collect", "--", "ln", events, ".")
	id := u.status().ID
	tab := browser.OpenUnchecked(b, "about:blank")

	versus(b, 0.25, func() time.Duration {
		took, server := u.timeDashboard(tab, id, `one("path.line")`)
		tab.Point(tab.Find(".pointer", "").At(0.9999))
		tab.Awaits(fmt.Sprintf(`one(".place").textContent.slice("step ".length) > %d`, steps*99/100))
		server.interrupt(b)
		return took
	}, func() time.Duration { return timeTensorBoard(b, tab, folder, steps-1) })
	b.ReportMetric(harvest.Seconds(), "s-read-in-job")
}
