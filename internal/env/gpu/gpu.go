// Package gpu finds a host's GPUs and shares them out among sortie runs.
package gpu

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
)

// A GPU is a device of NVIDIA's or AMD's.
type GPU struct {
	// Index is its number for the vendor's own libraries. UUID identifies it on its host.
	Index, UUID, Name string
	IsAMD             bool
}

// List returns the GPUs that a process with env would see: those of nvidia-smi, or if it has none, AMD's.
func List(ctx context.Context, env shell.Environ) []GPU {
	gpus := query(ctx, env, "name")
	if len(gpus) == 0 {
		for _, g := range listAMD() {
			gpus = append(gpus, g.GPU)
		}
	}
	return slices.DeleteFunc(gpus, func(g GPU) bool { return !g.isInSight(env) })
}

// Count returns how many GPUs a process with env would see.
func Count(ctx context.Context, env shell.Environ) int {
	if ids, isLimited := InSight(env); isLimited {
		return len(ids)
	}
	return len(List(ctx, env))
}

// query returns all the GPUs of nvidia-smi, with these fields in place of each one's name.
func query(ctx context.Context, env shell.Environ, fields string) []GPU {
	tool, err := process.LookPath("nvidia-smi", env["PATH"]+":/usr/lib/wsl/lib", "")
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.Command(tool, "--query-gpu=index,uuid,"+fields, "--format=csv,noheader")
	cmd.Env = env.List()
	out, _, err := process.Output(ctx, cmd)
	if err != nil {
		return nil
	}

	var gpus []GPU
	for line := range strings.Lines(out) {
		columns := strings.SplitN(line, ",", 3)
		if len(columns) < 3 {
			continue
		}
		gpus = append(gpus, GPU{
			Index: strings.TrimSpace(columns[0]),
			UUID:  strings.TrimSpace(columns[1]),
			Name:  strings.TrimSpace(columns[2]),
		})
	}
	return gpus
}

// IsType reports whether a device's name, such as nvidia_a100-sxm4-80gb, has
// every word of a wanted type, such as A100-80GB. An A10 is not an A100.
func IsType(name, wanted string) bool {
	nameWords := words(name)
	wantedWords := words(wanted)
	if strings.EqualFold(strings.Join(nameWords, ""), strings.Join(wantedWords, "")) {
		return true
	}
	for _, word := range wantedWords {
		if !slices.Contains(nameWords, word) {
			return false
		}
	}
	return true
}

// words returns the runs of letters and digits in a name, in lower case.
func words(name string) []string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.FieldsFunc(strings.ToLower(name), isSeparator)
}

// OfType returns the GPUs of a type, or all of them if none is.
func OfType(gpus []GPU, wanted string) []GPU {
	matching := slices.DeleteFunc(slices.Clone(gpus), func(g GPU) bool { return !IsType(g.Name, wanted) })
	if len(matching) == 0 {
		return gpus
	}
	return matching
}
