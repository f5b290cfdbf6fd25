package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestLinesOfSeveralProcessesStayWhole(t *testing.T) {
	var out strings.Builder
	printer := newLogPrinter(newConsole(nil, &out, &out), &out, &out)
	for i, data := range []string{"one ", "\r1%\r2%", "line\r\nnext", "\rdone\n\n", "", "unended"} {
		process := plan.Process{Role: "a", Index: i % 2 * 10}
		testenv.Must(t, printer.print(target.Chunk{Attempt: 1, Process: process, LabelWidth: 4, Data: []byte(data)}))
	}
	testenv.Must(t, printer.flush())
	clienttest.Equal(t, "the output", out.String(), "a/0  one line\na/10 done\na/10 \na/0  next\na/10 unended\n")
}

func TestProgressBarThatNeverEndsItsLineIsShownNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		printer := newLogPrinter(newConsole(nil, &out, &out), &out, &out)
		draw := func(frames string) {
			chunk := target.Chunk{Attempt: 1, Process: plan.Process{Role: "a"}, LabelWidth: 3, Data: []byte(frames)}
			testenv.Must(t, printer.print(chunk))
		}

		draw("\r1%\r2%")
		clienttest.Equal(t, "the output at first", out.String(), "")
		time.Sleep(frameInterval)
		draw("\r3%")
		clienttest.Equal(t, "the output later", out.String(), "a/0 2%\n")
	})
}
