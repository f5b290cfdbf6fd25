package config

import (
	"fmt"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestKeysForNodesAreWrittenAndRead(t *testing.T) {
	for want, entry := range map[string]Entry{
		"enroot true pip ib $TMP ": {Kind: "slurm", Engine: "pyxis", Installer: "pip", Interface: "ib", NodeScratch: "$TMP"},
		"enroot false    ":         {Kind: "slurm", Engine: "pyxis", Build: "login"},
		" false    share":          {Kind: "ssh", Host: "box", BusyGPUs: "share"},
	} {
		h := homeWith(t, "")
		testenv.Must(t, AddTarget(h, "new", entry, AddOptions{}))
		all, err := Load(h)
		testenv.Must(t, err)
		c, err := all.Get("new")
		testenv.Must(t, err)

		got := fmt.Sprintf("%s %t %s %s %s %s", c.Engine, c.BuildInJob, c.Installer, c.Interface, c.NodeScratch, c.BusyGPUs)
		testenv.Equal(t, "the target", got, want)
	}
}
