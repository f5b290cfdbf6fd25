package jobfile

import (
	"net/url"
	"os"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// noNotice is the value of `notify` that turns a target's off.
const noNotice = "none"

var (
	variableOnly = text.Pattern(`^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})$`)
	mailAddress  = text.Pattern(`^(?:mailto:)?([\w.+-]+@[A-Za-z0-9.-]+)$`)
)

// ParseNotify reads a value of `notify`. Its error does not quote the value, which may be a secret.
func ParseNotify(s string) (plan.Notify, error) {
	s = strings.TrimSpace(s)
	if s == noNotice || variableOnly().MatchString(s) || mailAddress().MatchString(s) {
		return plan.Notify{Setting: s}, nil
	}
	address, err := url.Parse(s)
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" {
		const fix = "write an https:// URL, a mail address, ${NAME} for a variable of your shell that holds either, or none"
		return plan.Notify{}, badValue(fix, "this is no webhook and no mail address")
	}
	return plan.Notify{URL: s}, nil
}

// TakeNotify settles who is told of a run's end, and returns the webhook's URL, which does not stay in the plan.
// The job's own setting beats its target's. A rerun finds the URL again in the job file that gave it.
func TakeNotify(p *plan.Plan, ofTarget plan.Notify) (webhook string, problems problem.List) {
	own := p.Notify
	p.Notify = plan.Notify{Setting: own.Setting}
	if own.Webhook && own.Setting == "" && p.SecretJobFile != "" {
		own.URL = notifyInJobFile(string(p.SecretJobFile)).URL
	}

	wanted := own
	if own.URL == "" && own.Setting == "" {
		wanted = ofTarget
	}
	wanted, err := expandNotify(wanted)
	if err != nil {
		return "", problem.From(err)
	}

	p.Notify.Webhook = wanted.URL != ""
	if match := mailAddress().FindStringSubmatch(wanted.Setting); match != nil {
		p.Notify.Mail = match[1]
	}
	if own.Webhook && wanted == (plan.Notify{}) {
		problems.Add(problem.Warnf(problem.MissingSecret, "the earlier run had a webhook, whose URL is not kept").
			WithFix("pass --notify again, or set `notify` in the target"))
	}
	if p.Notify.Mail != "" && !p.Target.Traits.SendsMail {
		problems.Add(problem.Warnf(problem.NotSlurm, "%s sends no mail, so nobody is told of the run's end", p.Target.Name).
			WithFix("give `notify` a webhook's URL"))
		p.Notify.Mail = ""
	}
	return wanted.URL, problems
}

// expandNotify replaces a variable by what it holds in this shell.
func expandNotify(given plan.Notify) (plan.Notify, error) {
	match := variableOnly().FindStringSubmatch(given.Setting)
	if match == nil {
		return plan.Notify{URL: given.URL, Setting: given.Setting}, nil
	}
	name := match[1] + match[2]
	expanded, err := ParseNotify(os.Getenv(name))
	if err != nil || variableOnly().MatchString(expanded.Setting) {
		return plan.Notify{}, problem.Errorf(problem.MissingSecret,
			"`notify` is $%s, which holds no webhook and no mail address here", name).
			WithFix("run `export %s=...` in this shell first, or pass `--notify none`", name)
	}
	return expanded, nil
}

// notifyInJobFile returns nothing if the file has gone.
func notifyInJobFile(path string) plan.Notify {
	file, err := yamlfile.Read(path)
	if err != nil {
		return plan.Notify{}
	}
	r := reader{job: &Job{Plan: &plan.Plan{}}}
	r.read(file.Root())
	return r.job.Plan.Notify
}
