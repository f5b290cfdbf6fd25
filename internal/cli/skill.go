package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie"
)

func newSkillCommand(f *factory) *cobra.Command {
	return &cobra.Command{
		Use:   "skill",
		Short: "Print a skill file that teaches a coding agent to use sortie",
		Long: "Print a skill file, in the Agent Skills format, that teaches a coding agent to use sortie.\n" +
			"Save it as sortie/SKILL.md in the folder where your agent looks for skills.",
		Example: "  sortie skill > .agents/skills/sortie/SKILL.md",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return f.console.printResult(strings.TrimSpace(sortie.Skill), map[string]string{"text": sortie.Skill})
		},
	}
}
