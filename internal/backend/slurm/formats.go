package slurm

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// splitNative takes apart "123" or "123;east", as sbatch prints them.
func splitNative(native string) (id, cluster string) {
	id, cluster, _ = strings.Cut(native, ";")
	return id, cluster
}

// onCluster puts the flag that names a cluster in front of args.
// It does so only if sbatch named one, since the flag fails on sites without accounting.
func onCluster(cluster string, args ...string) []string {
	if cluster == "" {
		return args
	}
	return append([]string{"-M", cluster}, args...)
}

// rows splits output into lines of n fields, skipping others such as "CLUSTER: east".
func rows(output string, n int) [][]string {
	var all [][]string
	for line := range strings.Lines(output) {
		fields := strings.SplitN(line, "|", n)
		if len(fields) < n {
			continue
		}
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		all = append(all, fields)
	}
	return all
}

// atoi reads a number, which sinfo may end with a plus. It returns 0 for anything else.
func atoi(s string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(s, "+"))
	return n
}

// settings holds the Name=Value pairs that scontrol prints.
type settings map[string]string

var settingForm = text.Pattern(`(?m)(?:^| )(\w+) *= ?(\S*)`)

func parseSettings(output string) settings {
	s := settings{}
	for _, match := range settingForm().FindAllStringSubmatch(output, -1) {
		s[match[1]] = match[2]
	}
	return s
}

// number returns a setting's value, or 0 if it is missing or UNLIMITED.
func (s settings) number(name string) int { return atoi(s[name]) }

var timeForm = text.Pattern(`^(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)$`)

// parseTime reads [[days-]hours:]minutes:seconds. It returns 0 for NONE or UNLIMITED.
func parseTime(s string) time.Duration {
	match := timeForm().FindStringSubmatch(s)
	if match == nil {
		return 0
	}
	hours := atoi(match[1])*24 + atoi(match[2])
	minutes := hours*60 + atoi(match[3])
	seconds := minutes*60 + atoi(match[4])
	return time.Duration(seconds) * time.Second
}

// formatTime writes a time limit, rounded up to Slurm's whole minutes.
func formatTime(d time.Duration) string {
	minutes := int((d + time.Minute - 1) / time.Minute)
	hours := minutes / 60
	clock := fmt.Sprintf("%02d:%02d:00", hours%24, minutes%60)
	if days := hours / 24; days > 0 {
		return fmt.Sprintf("%d-%s", days, clock)
	}
	return clock
}
