package cli

import (
	"log/slog"
	"runtime"

	"github.com/sortie/sortie/internal/lib/trace"
)

// startDebugLog sends lib/trace's lines to stderr. The first line says what a bug report needs to know of
// this program. It leaves out the arguments, which may hold secrets.
func startDebugLog(con *console) {
	w := con.debugWriter()
	build := version()
	logger := slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug}))
	logger.Debug("sortie", "version", build.Version, "os", runtime.GOOS, "arch", runtime.GOARCH, "go", build.Go)
	trace.Enable(w)
}
