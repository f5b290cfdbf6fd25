package kubernetes

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
)

// A demand is how much of each line of a quota something takes.
type demand map[string]float64

// add counts some pods that each ask for these amounts, which are their limits too.
func (d demand) add(amounts map[string]string, count int) {
	d["pods"] += float64(count)
	d["count/pods"] += float64(count)
	for name, amount := range amounts {
		for _, prefix := range []string{"", "requests.", "limits."} {
			d[prefix+name] += float64(count) * parseQuantity(amount)
		}
	}
}

// demandOf returns what must run at once. A sweep's other workers can wait their turns.
func demandOf(s settings, pools []pool) demand {
	d := demand{"count/jobs.batch": float64(len(pools))}
	for _, pl := range pools {
		wanted, _ := s.acceleratorFor(pl.shape.Resources) // Draft reports that.
		d.add(amountsFor(pl.shape, wanted), pl.nodes)
	}
	return d
}

// checkQuota compares a demand with the limits. Quota that is only in use makes a job wait.
func (b *Backend) checkQuota(ctx context.Context, needed demand) problem.List {
	all, err := list[quota](ctx, b.api, quotas, nil)
	if err != nil {
		return unchecked(err, "the quota")
	}

	var problems problem.List
	for _, q := range all {
		if q.Spec.Scopes != nil || q.Spec.ScopeSelector != nil {
			continue // It may not apply to these pods.
		}
		for _, line := range sortedKeys(q.Spec.Hard) {
			limit := parseQuantity(q.Spec.Hard[line])
			if needed[line] <= limit {
				continue
			}
			const message = "the job needs %s of %s, and the namespace's quota %s allows %s, so it could never start"
			tooMuch := problem.Errorf(problem.CloudQuota, message,
				formatAmount(line, needed[line]), line, q.Metadata.Name, formatAmount(line, limit))
			problems.Add(tooMuch.WithFix("ask for less, or have the cluster's owner raise the quota"))
		}
	}
	return problems
}

func formatAmount(line string, amount float64) string {
	if strings.HasSuffix(line, "memory") || strings.HasSuffix(line, "storage") {
		return units.Size(int64(amount))
	}
	return strconv.FormatFloat(amount, 'f', -1, 64)
}

var quantityForm = text.Pattern(`^([\d.]+(?:[eE][+-]?\d+)?)([numkMGTPE]|[KMGTPE]i)?$`)

// parseQuantity reads an amount as Kubernetes writes it, such as 500m or 24Gi. Anything else is 0.
func parseQuantity(quantity string) float64 {
	match := quantityForm().FindStringSubmatch(quantity)
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	switch suffix := match[2]; {
	case suffix == "":
		return number
	case len(suffix) == 2:
		return number * math.Pow(1024, float64(strings.Index("-KMGTPE", suffix[:1])))
	case suffix == "m" || suffix == "u" || suffix == "n":
		return number / math.Pow(1000, float64(strings.Index("-mun", suffix)))
	default:
		return number * math.Pow(1000, float64(strings.Index("-kMGTPE", suffix)))
	}
}

// formatBytes writes a size as Kubernetes reads it, in the largest unit that keeps it exact.
func formatBytes(size int64) string {
	suffix := ""
	for _, next := range []string{"Ki", "Mi", "Gi"} {
		if size%1024 != 0 {
			break
		}
		size /= 1024
		suffix = next
	}
	return fmt.Sprint(size, suffix)
}
