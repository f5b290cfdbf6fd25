package cli

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/target"
)

func TestLinesOfSeveralProcessesStayWhole(t *testing.T) {
	var out strings.Builder
	p := newLogPrinter(newConsole(nil, &out, &out), &out, &out)
	for i, data := range []string{"one ", "\r1%\r2%", "line\r\nnext", "\rdone\n\n", "", "unended"} {
		if err := p.print(target.Chunk{Attempt: 1, Process: plan.Process{Role: "a", Index: i % 2 * 10}, LabelWidth: 4, Data: []byte(data)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.flush(); err != nil || out.String() != "a/0  one line\na/10 done\na/10 \na/0  next\na/10 unended\n" {
		t.Errorf("%q, %v", out.String(), err)
	}
}
