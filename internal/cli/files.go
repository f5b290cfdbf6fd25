package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

func newFilesCommand(f *factory) *cobra.Command {
	var wanted client.Wanted
	cmd := &cobra.Command{
		Use:   "files [RUN]",
		Short: "List a run's files, without fetching them",
		Long: "List the files that `sortie collect` would bring home, with their sizes and times. A run that is\n" +
			"still going shows them as they are now.\n\n" + patternHelp + "\n\n" + runHelp,
		Example: "  sortie files\n  sortie files cartpole --include '*.pt'\n  sortie files my-sweep --trials all --json",
		Args:    cobra.MatchAll(cobra.MaximumNArgs(1), checkSelection(&wanted)),
	}
	addWantedFlags(cmd, &wanted)
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return runFiles(ctx, f.console, r, wanted) })
}

// patternHelp explains --include and --exclude.
const patternHelp = "A pattern is as in .gitignore: '*.json' matches at any depth, and a folder takes all that is in it.\n" +
	"A path may leave out its top folder, such as work/. A link brings what it leads to."

// addWantedFlags adds the flags that pick among a run's files.
func addWantedFlags(cmd *cobra.Command, into *client.Wanted) {
	flags := cmd.Flags()
	flags.StringArrayVar(&into.Include, "include", nil, "only the files that match a `pattern`; may be repeated")
	flags.StringArrayVar(&into.Exclude, "exclude", nil, "not the files that match a `pattern`; may be repeated")
	flags.BoolVar(&into.Code, "code", false, "the code that the run started from, as code/, instead of its files")
	flags.StringVar(&into.Trials, "trials", "",
		"`which` of a sweep's trials: best (the default), all, or numbers such as 3,7")
}

func checkSelection(wanted *client.Wanted) cobra.PositionalArgs {
	return func(*cobra.Command, []string) error {
		if err := wanted.Check(); err != nil {
			return usageError{err}
		}
		if wanted.Code && wanted.Trials != "" {
			return usage("leave --trials out", "--code and --trials do not go together, since all trials have the same code")
		}
		return nil
	}
}

func runFiles(ctx context.Context, con *console, r *client.Run, wanted client.Wanted) error {
	view, err := r.Status(ctx)
	if err != nil {
		return err
	}
	files, err := r.Files(ctx, view, wanted)
	if err != nil {
		return err
	}
	if con.wantsJSON {
		return con.printJSON(files)
	}

	var total int64
	rows := table{{"SIZE", "MODIFIED", "PATH"}}
	for _, file := range files {
		name := string(file.Path)
		if file.Link != "" {
			name += " -> " + string(file.Link)
		}
		rows = append(rows, []string{units.Size(file.Size), file.Modified.Local().Format(timeLayout), name})
		total += file.Size
	}
	if len(files) > 0 {
		err = writeTable(con.stdout, rows)
	}

	amount := text.Count(len(files), "file") + ", " + units.Size(total)
	if view.State.Final() || wanted.Code {
		con.Say("%s", amount)
	} else {
		con.Say("%s so far; run %s is still %s", amount, view.ID, view.State)
	}
	return err
}

// timeLayout is how tables show a moment.
const timeLayout = "Jan 02 15:04:05"

func newCatCommand(f *factory) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "cat RUN PATH",
		Short: "Print one of a run's files",
		Long: "Print one of a run's files, live or ended, and fetch nothing else. PATH is as `sortie files` lists it,\n" +
			"such as work/model.pt. Without its top folder it is looked for in work/, and then in outputs/.\n" +
			"code/train.py is train.py as it was at the submit. For a sweep it is the best trial's file.\n\n" + runHelp,
		Example: "  sortie cat latest results.json\n  sortie cat my-sweep.7 work/model.pt > model.pt\n" +
			"  sortie cat cartpole code/train.py | diff - train.py",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[1] == "" {
				return usage("write it as `sortie cat latest results.json`", "cat takes a run, and then one path")
			}
			if f.console.wantsJSON {
				return usage("leave --json out; `sortie files --json` describes the files", "cat prints a file as it is")
			}
			name = filepath.ToSlash(args[1])
			return nil
		},
	}
	withRun(f, cmd, func(ctx context.Context, r *client.Run) error { return r.Cat(ctx, name, f.console.stdout) })

	// Only the first argument names a run.
	withAllArguments := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return withAllArguments(cmd, args[:1]) }
	return cmd
}
