//go:build linux

package fakegoogle

import (
	"slices"
	"strings"
)

// permissions expands a list such as "a.b.get,list c.d.use".
func permissions(list string) (all []string) {
	for group := range strings.FieldsSeq(list) {
		at := strings.LastIndex(group, ".") + 1
		for verb := range strings.SplitSeq(group[at:], ",") {
			all = append(all, group[:at]+verb)
		}
	}
	return all
}

const (
	seeProject    = " resourcemanager.projects.get "
	useObjects    = " storage.objects.create,delete,get,list "
	useCustomJobs = " aiplatform.customJobs.cancel,create,get,list "
	useBuilds     = " cloudbuild.builds.create,get,list,update "
	pushImages    = " artifactregistry.repositories.get,uploadArtifacts artifactregistry.dockerimages.list "
	seeCompute    = ` compute.acceleratorTypes.get compute.images.get,getFromFamily compute.instances.get,list compute.machineTypes.get
		compute.networks.get compute.projects.get compute.regions.get compute.routers.list compute.subnetworks.get
		compute.zoneOperations.get serviceusage.quotas.get `
)

// roles holds Google's predefined roles, each cut down to the permissions that matter here.
var roles = withBasicRoles(map[string][]string{
	"aiplatform.user":                   permissions(seeProject + useCustomJobs),
	"aiplatform.customCodeServiceAgent": permissions(seeProject + useCustomJobs + useObjects + "storage.buckets.create,get,list artifactregistry.repositories.get"),
	"artifactregistry.admin":            permissions(seeProject + pushImages + "artifactregistry.repositories.create artifactregistry.versions.delete"),
	"artifactregistry.writer":           permissions(seeProject + pushImages),
	"cloudbuild.builds.editor":          permissions(seeProject + useBuilds),
	"compute.viewer":                    permissions(seeProject + seeCompute),
	"compute.instanceAdmin.v1": permissions(seeProject + seeCompute + `compute.disks.create,setLabels compute.subnetworks.use,useExternalIp
		compute.instances.create,delete,setLabels,setMetadata,setServiceAccount,setTags`),
	"iam.serviceAccountUser":            permissions(seeProject + "iam.serviceAccounts.actAs"),
	"logging.logWriter":                 permissions("logging.logEntries.create"),
	"logging.viewer":                    permissions(seeProject + "logging.logEntries.list"),
	"secretmanager.admin":               permissions(seeProject + "secretmanager.secrets.create,delete,list,setIamPolicy secretmanager.versions.access,add"),
	"serviceusage.serviceUsageConsumer": permissions("serviceusage.quotas.get serviceusage.services.use"),
	"storage.admin":                     permissions(seeProject + useObjects + "storage.buckets.create,get,getIamPolicy,list"),
	"storage.objectAdmin":               permissions(seeProject + useObjects),
	"storage.legacyBucketOwner":         permissions("storage.buckets.get,getIamPolicy storage.objects.create,delete,list"),
	"storage.legacyBucketReader":        permissions("storage.buckets.get storage.objects.list"),
	"storage.legacyObjectOwner":         permissions("storage.objects.get"),
	"tpu.admin": permissions(seeProject + `tpu.acceleratortypes.list tpu.nodes.create,delete,get,list tpu.operations.get
		tpu.runtimeversions.list`),
})

// withBasicRoles adds Owner and Editor. They reach into a bucket only by that bucket's own default policy.
func withBasicRoles(roles map[string][]string) map[string][]string {
	all := permissions("resourcemanager.projects.getIamPolicy iam.serviceAccounts.getIamPolicy")
	for _, held := range roles {
		all = append(all, held...)
	}
	without := func(list []string, unwanted string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(name string) bool { return slices.Contains(permissions(unwanted), name) })
	}
	roles["owner"] = without(all, useObjects+"storage.buckets.get,getIamPolicy")
	roles["editor"] = without(roles["owner"], "secretmanager.secrets.setIamPolicy secretmanager.versions.access")
	return roles
}

func isPermission(name string) bool {
	return slices.Contains(roles["owner"], name) || slices.Contains(roles["storage.admin"], name)
}
