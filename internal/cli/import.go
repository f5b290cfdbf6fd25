package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/importer"
)

type importOptions struct {
	path string
	importer.Options
}

func newImportCommand(f *factory) *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use:   "import FILE [-- COMMAND...]",
		Short: "Print a job file made from another launcher's file",
		Long: `Print a job file made from an AI Platform config or tuning file, a Ray cluster file, an sbatch
script or a SkyPilot task. Its comments give the target that goes with it, and list whatever
could not be carried over.

FILE may be - for stdin. COMMAND is what to run, for a file that does not say.`,
		Example: `  sortie import train.sbatch > sortie.yaml
  sortie import config.yaml -- python -m trainer.task > sortie.yaml
  envsubst < cluster.yaml | sortie import - > sortie.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(_ *cobra.Command, args []string) error {
			o.path = args[0]
			o.Command = args[1:]
			return runImport(f.console, o)
		},
	}
	cmd.Flags().BoolVar(&o.Portable, "portable", false,
		"turn a batch script's srun and container into keys of the job file, so that it needs no Slurm")
	return cmd
}

func runImport(con *console, o importOptions) error {
	name, data, err := readImport(o.path, con.stdin)
	if err != nil {
		return err
	}
	result, err := importer.Import(name, data, o.Options)
	if err != nil {
		return err
	}

	if con.wantsJSON {
		err = con.printJSON(result)
	} else {
		_, err = io.WriteString(con.stdout, result.Job)
	}
	for _, lost := range result.NotCarried {
		con.Warn(problem.Warnf(problem.NotCarried, "not carried over: %s", lost))
	}
	for _, note := range result.Notes {
		con.Say("%s", note)
	}
	return err
}

// readImport reads no more than it takes to tell that a file is too large.
func readImport(path string, stdin io.Reader) (name string, data []byte, err error) {
	name, file, err := openArgument(path, stdin)
	if errors.Is(err, errIsFolder) {
		return "", nil, problem.Errorf(problem.FileNotFound, "%s is a folder", path).
			WithFix("name the file in it to import")
	}
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	data, err = io.ReadAll(io.LimitReader(file, importer.MaxBytes+1))
	return name, data, err
}
