package ssh

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

//go:embed bootstrap.sh
var bootstrap string

// bootstrapMarker starts each line that the script says to the client.
const bootstrapMarker = "sortie-bootstrap "

var errNoFolder = errors.New("no folder takes the runner")

// script returns bootstrap.sh with its variables.
func (d Dialer) script() string {
	variables := []string{
		"runner=" + text.Quote(target.RunnerPrefix+d.Runner.Hash()),
		"root_bin=" + runnerFolder(d.Config.Root),
		"kind=" + text.Quote(d.Config.Kind),
		"root=" + text.Quote(d.Config.Root),
		"cache=" + text.Quote(d.Config.Cache),
		"sortie_debug=" + strconv.FormatBool(trace.IsEnabled()),
	}
	body := strings.ReplaceAll(bootstrap, "\r", "") // A Windows checkout may have added them.
	return fmt.Sprintf("{\n%s\n%s}\n", strings.Join(variables, " "), body)
}

// runnerFolder returns the folder for runners below root, as a word of the remote shell.
func runnerFolder(root string) string {
	if strings.Contains(root, "$") { // Only the runner can expand the login's variables.
		return "''"
	}
	if path.IsAbs(root) {
		return text.Quote(path.Join(root, run.RunnerDir))
	}
	belowHome := strings.TrimPrefix(root+"/", "~/")
	return `"$HOME"/` + text.Quote(path.Join(belowHome, run.RunnerDir))
}

// runBootstrap sends the script, and answers it until the runner is ready.
// If the output ends first, it also returns the lines that had no marker, which are a login's noise.
func (d Dialer) runBootstrap(ctx context.Context, stdin io.Writer, stdout *bufio.Reader) (string, error) {
	_, _ = io.WriteString(stdin, d.script()) // If ssh has failed, the read says so.

	var noise tailBuffer
	for {
		line, err := stdout.ReadString('\n')
		if err != nil {
			return noise.String() + line, err
		}
		message, isMarked := strings.CutPrefix(strings.TrimSpace(line), bootstrapMarker)
		if !isMarked {
			_, _ = io.WriteString(&noise, line)
			continue
		}

		verb, argument, _ := strings.Cut(message, " ")
		switch verb {
		case "ready":
			return "", nil
		case "send":
			arch, unpacker, _ := strings.Cut(argument, " ")
			if err := d.sendRunner(ctx, stdin, arch, unpacker == "gunzip"); err != nil {
				return "", err
			}
		case "unsupported":
			const format = "%s is %s, and sortie's runner needs Linux on x86-64 or ARM64"
			return "", problem.Errorf(problem.BadTarget, format, d.Config.Host, text.Printable(argument)).
				WithFix("use another host")
		default:
			return "", errNoFolder
		}
	}
}

// sendRunner writes a line with the number of bytes that follow and the runner's own size, and then those bytes.
func (d Dialer) sendRunner(ctx context.Context, w io.Writer, arch string, compresses bool) error {
	binary, err := d.Runner.Binary(ctx, arch)
	if err != nil {
		return problem.First(err)
	}

	sent := binary
	if compresses {
		sent = gzipped(binary)
	}
	call := trace.Begin(trace.SSH, "send-runner", "host", d.Config.Host, "arch", arch, "bytes", len(sent))
	message := net.Buffers{fmt.Appendf(nil, "%d %d\n", len(sent), len(binary)), sent}
	_, err = message.WriteTo(w)
	call.End(err)
	return nil // If ssh has failed, the next read says so, and what ssh printed says why.
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	// The level is valid and a buffer takes every write, so there is no error.
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}
