package internal

import (
	"cmp"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up. Each imports only those before
// it, and the runner, which ends at runner/standalone, never reaches the client's.
var layers = strings.Fields(`
	problem text units backoff atomicfile rooted process fault
	google store store/dir store/gcs journal metrics archive plan search google/machine
	snapshot mirror shell gpu backend
	secret cache input workspace save container display door
	run backend/proc backend/slurm backend/vertex backend/gce supply diagnose
	target remote
	runner/link runner/rendezvous runner/node runner/lead runner/trials runner runner/standalone
	. runnerbin release yamlfile spec importer scan starter image preflight insight home targets index client
	web cli`)

var onlyForTests = strings.Fields("testenv rig standin store/storetest backend/backendtest e2e")

func TestPackagesImportOnlyLowerLayers(t *testing.T) {
	const prefix = "github.com/sortie/sortie/internal"
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(output)) {
		var names []string
		for _, path := range strings.Fields(line) {
			if name, ours := strings.CutPrefix(path, prefix); ours {
				names = append(names, cmp.Or(strings.TrimPrefix(name, "/"), "."))
			}
		}
		if slices.Contains(onlyForTests, names[0]) {
			continue
		}
		own := slices.Index(layers, names[0])
		if own < 0 {
			t.Errorf("%s has no place in the layers", names[0])
			continue
		}
		for _, imported := range names[1:] {
			if !slices.Contains(layers[:own], imported) {
				t.Errorf("%s imports %s, which is not below it", names[0], imported)
			}
		}
	}
}
