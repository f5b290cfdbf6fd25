package importer

import (
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// skyAssumptions are the things that a script may take for granted on a machine of SkyPilot's.
// The first group of each pattern is what the loss names.
var skyAssumptions = []struct {
	pattern func() *regexp.Regexp
	why     string
}{
	{
		pattern: text.Pattern(`(?:^|[\s;&|(])(sudo|apt-get|apt|yum|dnf) `),
		why:     "a job has no root in a container or on a cluster; put what this installs in the image",
	},
	{
		pattern: text.Pattern(`([^\s"']*sky_templates)\b`),
		why:     "only SkyPilot's machines have it; in place of its script for Ray, set `framework: ray`",
	},
	{
		pattern: text.Pattern(`([^\s"']*/(?:\.sky|sky_logs))\b`),
		why:     "only SkyPilot's machines have it",
	},
	{
		pattern: text.Pattern(`(?:^|[\s;&|(])(conda|uv) `),
		why:     "SkyPilot puts it on each machine, and sortie does not; `environment` installs packages",
	},
	{
		pattern: text.Pattern(`(?:^|[\s"'=])(/tmp/[^\s"';]+)`),
		why:     "what is written in /tmp does not come home; write results to $SORTIE_OUTPUT",
	},
	{
		pattern: text.Pattern(`(?:^|[\s;&|(])(ssh|pdsh|mpirun|--hostfile)[\s=]`),
		why:     "sortie sets up no ssh between nodes; `framework` joins them",
	},
}

// listSkyAssumptions lists what a script, which comes from a line of the task, counts on and may not find.
func (c *conversion) listSkyAssumptions(line int, script string) {
	commands := strings.Join(commandsOf(script), "\n")
	for _, a := range skyAssumptions {
		if m := a.pattern().FindStringSubmatch(commands); m != nil {
			c.lose(line, "%s: %s", m[1], a.why)
		}
	}
}
