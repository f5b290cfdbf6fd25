package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// improveTarget surveys a target that has been added, and stores the proposals if they are
// accepted. They reach the entry through the command's flags, which are bound to it.
func (a *app) improveTarget(cmd *cobra.Command, name string, entry *config.Entry, yes bool) error {
	proposals, err := a.surveyTarget(cmd.Context(), name)
	if err != nil || proposals == nil {
		return err
	}
	if accepted, err := a.propose(cmd.Context(), name, cmd.Flags(), proposals, yes); !accepted {
		return err
	}
	entry.Own = ownValues(cmd.Flags())
	if err := config.Add(a.Home, name, *entry, true, false); err != nil {
		return err
	}
	a.Say("stored these settings")
	return nil
}

// surveyTarget reports on a target, and returns the settings to propose.
// What it finds wrong is only a warning: the target may be meant for later, or for another network.
func (a *app) surveyTarget(ctx context.Context, name string) ([]client.Proposal, error) {
	all, err := config.Load(a.Home)
	if err != nil {
		return nil, err
	}
	config, err := all.Get(name)
	if err != nil {
		return nil, err
	}
	kind, err := kinds.Get(config.Kind)
	if err != nil {
		return nil, err
	}
	a.Say("looking at %s (--no-check skips this)", cmp.Or(config.Host, kind.PlaceOf(config.Options).Account, "this machine"))
	found, err := a.Survey(ctx, config, a.isAttended())
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		a.warnOf(problem.From(err))
		return nil, nil
	}
	if !config.Traits.MachinePerNode {
		err = writeTable(a.stderr, surveyRows(config, found))
	} else if found.Problems == nil {
		a.Say("your credentials reach the project; runs will be kept in %s", config.Root)
	}
	proposals, warnings := client.Advise(config, found)
	a.warnOf(slices.Concat(found.Problems, warnings))
	return proposals, err
}

func (a *app) warnOf(problems problem.List) {
	for _, p := range problems {
		p.Severity = problem.Warning
		a.Warn(p)
	}
}

// isAttended reports whether someone can see a question and answer it.
func (a *app) isAttended() bool { return isTerminal(a.stdin) && isTerminal(a.stderr) }

// propose shows the proposals, and sets their flags. It reports whether they are to be stored.
func (a *app) propose(ctx context.Context, name string, flags *pflag.FlagSet, proposals []client.Proposal, yes bool) (bool, error) {
	var rows [][]string
	for _, p := range proposals {
		rows = append(rows, []string{"  " + p.Key + ": " + p.Value, "# " + p.Why})
		if err := flags.Set(p.Key, p.Value); err != nil {
			return false, err
		}
	}
	a.Say("proposed for %s:", name)
	if err := writeTable(a.stderr, rows); err != nil {
		return false, err
	}
	if yes || a.isAttended() && a.confirm(ctx, "use these settings?") {
		return true, nil
	}
	if ctx.Err() == nil {
		a.Say("%s is stored as you gave it; to use these settings, run", name)
		fmt.Fprintln(a.stderr, " ", text.Printable(addCommandLine(name, flags)))
	}
	return false, ctx.Err()
}

// confirm asks once. Enter means yes; the end of input and Ctrl-C mean no.
func (a *app) confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(a.stderr, "%s [Y/n] ", question)
	answers := make(chan string, 1)
	go func() {
		defer close(answers)
		if line, err := bufio.NewReader(a.stdin).ReadString('\n'); err == nil {
			answers <- line
		}
	}()
	select {
	case line, answered := <-answers:
		if answered {
			return slices.Contains([]string{"", "y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(a.stderr)
	return false
}

// addCommandLine returns the command that stores a target with the flags as they now stand.
func addCommandLine(name string, flags *pflag.FlagSet) string {
	words := []string{"sortie", "target", "add", name}
	flags.Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch isSwitch := f.NoOptDefVal != ""; {
			case f.Name == "force", f.Name == "json":
			case !isSwitch:
				words = append(words, "--"+f.Name, value)
			case value == f.NoOptDefVal:
				words = append(words, "--"+f.Name)
			}
		}
	})
	return text.Quote(append(words, "--force", "--no-check")...)
}
