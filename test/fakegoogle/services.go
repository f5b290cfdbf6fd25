//go:build linux

package fakegoogle

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

func constant(answer object) func(*Cloud, call) any { return func(*Cloud, call) any { return answer } }

// thing applies act to the secret or repository that a path names.
func thing(suffix string, act func(c *Cloud, r call, name string) any) func(*Cloud, call) any {
	return func(c *Cloud, r call) any {
		name := strings.TrimSuffix(strings.TrimPrefix(r.path, "/v1/"), suffix)
		if c.things[name] == nil {
			return refuse(http.StatusNotFound, "%s not found", name)
		}
		return act(c, r, name)
	}
}

func createThing(parameter string) func(*Cloud, call) any {
	return func(c *Cloud, r call) any {
		name := strings.TrimPrefix(r.path, "/v1/") + "/" + r.query.Get(parameter)
		if c.things[name] != nil {
			return refuse(http.StatusConflict, "%s already exists", name)
		}
		c.things[name] = r.body
		return object{"name": name}
	}
}

func merge(c *Cloud, r call, name string) any {
	maps.Copy(c.things[name], r.body)
	return object{}
}

func init() {
	maps.Copy(handlers, map[string]handler{
		"serviceusage.services.consumerQuotaMetrics.list": {"serviceusage.quotas.get", func(c *Cloud, r call) any {
			var metrics []any
			for _, metric := range slices.Sorted(maps.Keys(c.Quotas)) {
				buckets := []any{object{"effectiveLimit": "-1"}, object{"effectiveLimit": itoa(c.Quotas[metric]), "dimensions": object{"region": Region}}}
				if r.query.Get("view") != "FULL" { // "only buckets with overrides are shown"
					buckets = buckets[:1]
				}
				metrics = append(metrics, object{"metric": metric, "consumerQuotaLimits": []any{object{"quotaBuckets": buckets}}})
			}
			return page(r, "metrics", metrics)
		}},

		"secretmanager.projects.secrets.list":         {"secretmanager.secrets.list", constant(object{})},
		"secretmanager.projects.secrets.create":       {"secretmanager.secrets.create", createThing("secretId")},
		"secretmanager.projects.secrets.addVersion":   {"secretmanager.versions.add", thing(":addVersion", merge)},
		"secretmanager.projects.secrets.setIamPolicy": {"secretmanager.secrets.setIamPolicy", thing(":setIamPolicy", setSecretsPolicy)},
		"secretmanager.projects.secrets.delete": {"secretmanager.secrets.delete", thing("", func(c *Cloud, _ call, name string) any {
			delete(c.things, name)
			return object{}
		})},
		"secretmanager.projects.secrets.versions.access": {"secretmanager.versions.access", thing("/versions/latest:access", func(c *Cloud, _ call, name string) any {
			return object{"payload": c.things[name]["payload"]}
		})},

		"artifactregistry.projects.locations.repositories.get":    {"artifactregistry.repositories.get", thing("", merge)},
		"artifactregistry.projects.locations.repositories.create": {"artifactregistry.repositories.create", createThing("repositoryId")},

		"storage.objects.get": {"storage.objects.get", nil}, "storage.objects.list": {"storage.objects.list", nil},
		"storage.objects.insert": {"storage.objects.create", nil}, "storage.objects.compose": {"storage.objects.create", nil},
		"storage.objects.rewrite": {"storage.objects.create", nil},
		"storage.objects.delete":  {"storage.objects.delete", nil},
		"storage.buckets.insert": {"storage.buckets.create", func(c *Cloud, r call) any {
			name := dig[string](r.body, "name")
			if c.foreign[name] || c.things["bucket "+name] != nil {
				return refuse(http.StatusConflict, "The requested bucket name is not available.")
			}
			if dig[string](r.body, "iamConfiguration.publicAccessPrevention") != "enforced" {
				c.t.Errorf("the bucket %s could be made public", name)
			}
			if dig[string](r.body, "softDeletePolicy.retentionDurationSeconds") != "0" {
				c.t.Errorf("the bucket %s would bill for objects that were deleted", name)
			}
			return c.addBucket(name, Number)
		}},
		"storage.buckets.get": {"storage.buckets.get", func(c *Cloud, r call) any {
			if bucket := c.things["bucket "+r.last()]; bucket != nil {
				return bucket
			}
			return refuse(http.StatusNotFound, "The specified bucket does not exist.")
		}},
		"storage.buckets.list": {"storage.buckets.list", func(c *Cloud, r call) any {
			var own []any
			for _, name := range slices.Sorted(maps.Keys(c.things)) {
				if c.things[name]["projectNumber"] == Number {
					own = append(own, c.things[name])
				}
			}
			return page(r, "items", own)
		}},
	})
}

func (c *Cloud) addBucket(name, projectNumber string) object {
	c.storage.addBucket(name)
	c.things["bucket "+name] = object{
		"name": name, "projectNumber": projectNumber, "iamConfiguration": object{"uniformBucketLevelAccess": object{"enabled": true}},
	}
	return c.things["bucket "+name]
}

// AddBucketWithACLs makes a bucket of the project's own that has no uniform access.
func (c *Cloud) AddBucketWithACLs(name string) {
	c.locked(func() { delete(c.addBucket(name, Number), "iamConfiguration") })
}

// AddBucket makes a bucket of the project with this number. Anyone may use another project's.
func (c *Cloud) AddBucket(name, projectNumber string, files map[string]string) {
	c.locked(func() { c.addBucket(name, projectNumber) })
	for path, content := range files {
		c.storage.put(name, path, []byte(content))
	}
}

// AddPrivateBucket makes a stranger's bucket, which nobody here may use.
func (c *Cloud) AddPrivateBucket(name string) { c.locked(func() { c.foreign[name] = true }) }

// Objects returns the content of every object whose bucket/name starts with prefix.
func (c *Cloud) Objects(prefix string) map[string][]byte {
	return c.storage.contents(prefix)
}

// DeleteObjects deletes what Objects would return.
func (c *Cloud) DeleteObjects(prefix string) {
	for name := range c.Objects(prefix) {
		bucket, name, _ := strings.Cut(name, "/")
		c.storage.remove(bucket, name)
	}
}
