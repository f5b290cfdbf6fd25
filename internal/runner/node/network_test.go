package node

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/test/testenv"
)

func TestNodesAreNotReachedThroughAProxy(t *testing.T) {
	members := []link.Member{{Host: "c1", IP: "10.0.0.1"}, {Host: "c1", IP: "10.0.0.1"}}
	const nodes = "localhost,127.0.0.1,10.0.0.1,c1"
	for given, want := range map[string]string{
		"no_proxy=.site":               "no_proxy=.site",
		"http_proxy=p":                 "NO_PROXY=" + nodes + " http_proxy=p no_proxy=" + nodes,
		"HTTPS_PROXY=p NO_PROXY=.site": "HTTPS_PROXY=p NO_PROXY=.site," + nodes + " no_proxy=.site," + nodes,
		"https_proxy=p no_proxy=*":     "NO_PROXY=* https_proxy=p no_proxy=*",
	} {
		got := bypassProxy(shell.Parse(strings.Fields(given)), members)
		testenv.Equal(t, given, strings.Join(got.List(), " "), want)
	}
}
