package config

import (
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
)

func readLimits(n yamlfile.Node) (limits plan.TargetLimits) {
	const most = 1_000_000
	n.Read(yamlfile.Fields{
		"gpus": func(n yamlfile.Node) { limits.GPUs = new(yamlfile.As(n, jobfile.WholeNumber(0, most))) },
		"runs": func(n yamlfile.Node) { limits.Runs = yamlfile.As(n, jobfile.WholeNumber(1, most)) },
		"time": func(n yamlfile.Node) { limits.Time = yamlfile.As(n, jobfile.ParseTimeLimit) },
	}, map[string]string{"accelerators": "write `gpus`, which counts TPU chips too"})
	return limits
}
