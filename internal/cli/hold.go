package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

type holdOptions struct {
	job  jobOptions
	idle string
}

// neverIdle is the value of --idle for a hold that lasts until its time limit.
const neverIdle = "never"

func addHoldFlags(f *factory, cmd *cobra.Command, o *holdOptions) {
	addJobFlags(f, cmd, &o.job)
	cmd.Flags().StringVar(&o.idle, "idle", "30m", "end the hold once nothing has used it for this `time`, or "+neverIdle)
}

func newHoldCommand(f *factory) *cobra.Command {
	var o holdOptions
	cmd := &cobra.Command{
		Use:   "hold [FILE] [flags]",
		Short: "Keep an allocation, for runs to start in with no wait",
		Long: `Queue once for the nodes of the job file and the flags, print the hold's id, and return.
` + "`sortie run --in NAME`" + ` then starts today's code there at once, as a run of its own. The flags that
you give here are the defaults of those runs.

The hold ends at its time limit, with ` + "`sortie cancel`" + `, or once it has been idle for a while.
It is not idle while it has a run, a shell, an ssh session, a notebook or a busy process.`,
		Example: `  sortie hold --on cedar --name dev --gpus 1 --time 4h
  sortie run --in dev -- python train.py
  sortie cancel dev`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := startHold(cmd.Context(), f.console, f.client, o)
			if err != nil {
				return err
			}
			return f.console.printResult(r.ID(), r.Entry.Run)
		},
	}
	addHoldFlags(f, cmd, &o)
	markAsPassingJobCode(cmd)
	return cmd
}

// startHold checks and submits a hold, and says how it is used and how it ends.
func startHold(ctx context.Context, con *console, c *client.Client, o holdOptions) (*client.Run, error) {
	if len(o.job.flags.Command) > 0 {
		return nil, usage("leave it out, and give it to `sortie run --in`", "a hold runs no command of its own")
	}
	idle, err := parseIdle(o.idle)
	if err != nil {
		return nil, err
	}
	checked, err := c.CheckHold(ctx, o.job.subject, o.job.flags, o.job.on, idle)
	if err := requirePassed(ctx, con, orFailed(checked, err)); err != nil {
		return nil, err
	}
	announceNamesake(ctx, con, c, checked.Plan.Name)
	r, err := submit(ctx, con, checked)
	if err != nil {
		return nil, err
	}

	name := text.Quote(checked.Plan.Name)
	con.Say("`sortie run --in %s` starts today's code there, and `sortie cancel %[1]s` ends the hold", name)
	if idle > 0 {
		con.Say("it ends by itself once it has been idle for %s", units.Duration(idle))
	}
	return r, nil
}

// announceNamesake tells of a run that is still going, and that a new hold takes the name from.
// The user would otherwise cancel the one, and forget the nodes of the other.
func announceNamesake(ctx context.Context, con *console, c *client.Client, name string) {
	earlier, err := findRun(ctx, c, name)
	if err != nil || earlier.Entry.Run.State.Final() {
		return
	}
	if view, err := earlier.Status(ctx); err == nil && view.Name == name && !view.State.Final() {
		con.Say("an earlier run called %s is still %s; `sortie cancel %s` ends it", name, view.State, view.ID)
	}
}

// parseIdle returns zero for a hold that never ends for being idle.
func parseIdle(value string) (time.Duration, error) {
	if value == neverIdle {
		return 0, nil
	}
	idle, err := units.ParseDuration(value)
	if err != nil || idle < time.Second {
		return 0, usage("write a time of 1s or more, such as 2h, or "+neverIdle, "--idle cannot be %q", value)
	}
	return idle, nil
}

// checkGuest checks a job that is to run in the hold that --in names.
func checkGuest(ctx context.Context, con *console, c *client.Client, o runOptions) (*client.Checked, error) {
	r, err := findRun(ctx, c, o.in)
	if err != nil {
		return nil, err
	}
	hold, err := r.AsHold(ctx)
	if err != nil {
		return nil, err
	}
	if on := hold.Entry.Where.Name; o.job.on != "" && o.job.on != on {
		return nil, usage("leave out --on", "the hold %s is on %s, and not on %s", hold.Entry.Run.Name, on, o.job.on)
	}
	return hold.CheckGuest(ctx, client.GuestOptions{
		File:       o.job.subject,
		Flags:      o.job.flags,
		TakesInput: !o.submit.detach && mayHaveInput(con.stdin),
	})
}

// mayHaveInput reports whether a standard input is open, and is not the null device.
func mayHaveInput(stdin *os.File) bool {
	info, err := stdin.Stat()
	if err != nil {
		return false
	}
	isDevice := info.Mode()&os.ModeCharDevice != 0
	return !isDevice || isTerminal(stdin)
}
