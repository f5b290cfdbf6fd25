package api

import "context"

// A QuotaMetric is something that a service counts.
type QuotaMetric struct {
	ConsumerQuotaLimits []QuotaLimit `json:"consumerQuotaLimits,omitempty"`
	Metric              string       `json:"metric,omitempty"`
}

// A QuotaLimit bounds a metric.
type QuotaLimit struct {
	QuotaBuckets []QuotaBucket `json:"quotaBuckets,omitempty"`
}

// A QuotaBucket is a limit's value in one place, or everywhere if it has no dimensions.
type QuotaBucket struct {
	Dimensions map[string]string `json:"dimensions,omitempty"`
	// EffectiveLimit is -1 if there is none.
	EffectiveLimit int64 `json:"effectiveLimit,omitempty,string"`
}

// ListQuotaMetrics returns a project's quotas for a service, which it names by its host.
func (c Client) ListQuotaMetrics(ctx context.Context, project, service string) ([]QuotaMetric, error) {
	name := "projects/" + project + "/services/" + service + "/consumerQuotaMetrics"
	listing := get("https://serviceusage.googleapis.com/v1beta1/" + escapeName(name))
	// The basic view hides a region's default limit.
	return list[QuotaMetric](ctx, c, listing.with("view", "FULL").with("pageSize", "500"), "metrics")
}
