package runnerbuild

import (
	"fmt"
	"strings"
	"testing"
)

func TestCompilersOutputGivesProgressAndErrors(t *testing.T) {
	var reports []string
	report := func(begun, total int) { reports = append(reports, fmt.Sprint(begun, "/", total)) }
	said := followCompile(strings.NewReader("io\nnet\n# net\nnet.go:1: wrong\n"), []string{"io", "net", "main"}, report)
	if got := strings.Join(reports, " "); got != "1/3 2/3" || said != "# net\nnet.go:1: wrong\n" {
		t.Errorf("got the reports %s, and the rest %q", got, said)
	}
}
