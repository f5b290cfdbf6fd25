package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

// parseStates reads the values of --state, which must be among those that are allowed.
func parseStates(given []string, allowed []run.State) ([]run.State, error) {
	names := text.Convert[string](allowed)
	for _, state := range given {
		if !slices.Contains(names, state) {
			return nil, usage("use "+strings.Join(names, ", "), "--state cannot be %q", state)
		}
	}
	return text.Convert[run.State](given), nil
}

// refuseEmptyFilters refuses a filter with no value, as after a variable that was not set. It would pick every run.
func refuseEmptyFilters(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		flag := cmd.Flag(name)
		if value := flag.Value.String(); flag.Changed && (value == "" || value == "[]") {
			return usage("give it a value, or leave it out", "--%s is empty", name)
		}
	}
	return nil
}

// dateLayouts are the forms of a date, in local time unless they say otherwise.
var dateLayouts = []string{time.DateOnly, "2006-01-02 15:04", "2006-01-02T15:04", time.DateTime, time.RFC3339}

// parseMoment reads a flag's date, or its age counted back from now. "" gives the zero time.
func parseMoment(flag, given string, now time.Time) (time.Time, error) {
	if given == "" {
		return time.Time{}, nil
	}
	for _, layout := range dateLayouts {
		if moment, err := time.ParseInLocation(layout, given, now.Location()); err == nil {
			return moment, nil
		}
	}
	age, err := units.ParseDuration(given)
	if err != nil {
		const fix = "write an age such as 12h or 3d, or a date such as 2026-03-31 or '2026-03-31 14:00'"
		return time.Time{}, usage(fix, "--%s: %q is neither an age nor a date", flag, given)
	}
	return now.Add(-age), nil
}

// parseAge reads the value of --older-than.
func parseAge(given string) (time.Duration, error) {
	age, err := units.ParseDuration(given)
	if err != nil {
		return 0, usageError{fmt.Errorf("--older-than: %w", err)}
	}
	return age, nil
}

// setProject narrows a filter to a project: . for the one that the user is in, or a folder's path or name.
func setProject(filter *client.Filter, given string) error {
	switch {
	case given == ".":
		filter.OnlyOwn = true
	case given == ".." || strings.Contains(filepath.ToSlash(given), "/"):
		folder, err := filepath.Abs(given)
		if err != nil {
			return err
		}
		filter.Project = folder
		if resolved, err := filepath.EvalSymlinks(folder); err == nil { // The folder may have been deleted since.
			filter.Project = resolved
		}
	default:
		filter.Project = given
	}
	return nil
}
