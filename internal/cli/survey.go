package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// improveTarget surveys a target that has been added, and stores the proposals if they are accepted.
func improveTarget(ctx context.Context, con *console, c *client.Client, o *targetAddOptions) error {
	// The client reads the targets file only now, so it finds the new target there.
	added, err := c.FindTarget(o.name)
	if err != nil {
		return err
	}
	proposals, err := surveyTarget(ctx, con, added)
	if err != nil || proposals == nil {
		return err
	}

	var rows table
	for _, p := range proposals {
		rows = append(rows, []string{"  " + p.Key + ": " + p.Value, "# " + p.Why})
		if err := o.flags.Set(backend.Key{Name: p.Key}.FlagName(), p.Value); err != nil {
			return err
		}
	}
	con.Say("proposed for %s:", o.name)
	if err := writeTable(con.stderr, rows); err != nil {
		return err
	}

	isAccepted := o.yes || con.isAttended() && con.confirm(ctx, "use these settings?")
	if !isAccepted {
		if err := ctx.Err(); err != nil {
			return err
		}
		con.Say("%s is stored as you gave it; to use these settings, run", o.name)
		fmt.Fprintln(con.stderr, " ", text.Printable(targetAddCommandLine(o.name, o.flags)))
		return nil
	}

	o.force = true // It replaces the entry that has just been added.
	if err := o.store(c.Home); err != nil {
		return err
	}
	con.Say("stored these settings")
	return nil
}

// surveyTarget reports on a target, and returns the settings to propose.
// What it finds wrong is only a warning: the target may be meant for later, or for another network.
func surveyTarget(ctx context.Context, con *console, t client.Target) ([]backend.Proposal, error) {
	settings := t.Config
	kind, err := kinds.Get(settings.Kind)
	if err != nil {
		return nil, err
	}
	where := cmp.Or(settings.Host, kind.PlaceOf(settings.Options).Account, "this machine")
	con.Say("looking at %s (--no-check skips this)", where)

	survey := t.SurveyUnattended
	if con.isAttended() {
		survey = t.Survey
	}
	found, err := survey(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		printAsWarnings(con, problem.From(err))
		return nil, nil
	}

	if !settings.Traits.PlatformStartsNodes || found.Platform.Topics != nil {
		if err := writeTable(con.stderr, surveyTable(settings, found)); err != nil {
			return nil, err
		}
	} else if found.Problems == nil {
		con.Say("your credentials reach the project; runs will be kept in %s", settings.Root)
	}
	advice := client.Advise(settings, found)
	printAsWarnings(con, slices.Concat(found.Problems, advice.Warnings))
	return advice.Proposals, nil
}

func printAsWarnings(con *console, problems problem.List) {
	for _, p := range problems {
		con.Warn(p.AsWarning())
	}
}

// targetAddCommandLine returns the command that stores a target with the flags as they now stand.
func targetAddCommandLine(name string, set *pflag.FlagSet) string {
	words := []string{"sortie", "target", "add", name}
	set.Visit(func(given *pflag.Flag) {
		if !slices.Contains([]string{"force", "json", "debug"}, given.Name) {
			words = append(words, flagWords(given)...)
		}
	})
	words = append(words, "--force", "--no-check")
	return text.Quote(words...)
}

// flagWords returns the words that give a flag its present value.
func flagWords(given *pflag.Flag) []string {
	name := "--" + given.Name
	if isSwitch := given.NoOptDefVal != ""; isSwitch {
		if given.Value.String() != given.NoOptDefVal {
			return nil
		}
		return []string{name}
	}

	values := []string{given.Value.String()}
	if list, isList := given.Value.(pflag.SliceValue); isList {
		values = list.GetSlice()
	}
	var words []string
	for _, value := range values {
		words = append(words, name, value)
	}
	return words
}
