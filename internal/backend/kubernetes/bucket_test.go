//go:build linux

package kubernetes_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/run"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/test/testenv"
)

func TestKeysForS3ReachPodsOnlyAsFilesOfTheSecret(t *testing.T) {
	for keys, wantsKeys := range map[string]bool{"": true, "pod_identity: true": false} {
		s := newServer(t)
		c := s.target("bucket: s3://lab\npod_endpoint: http://minio.lab:9000\n" + keys)
		s.store = stores.Open(c.Root, stores.Access{IsSecret: run.IsSecrets, Env: map[string]string{
			"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_REGION": "auto", "AWS_ENDPOINT_URL": s.URL,
			"AWS_CONFIG_FILE": s.dir + "/none", "AWS_SHARED_CREDENTIALS_FILE": s.dir + "/none", "AWS_EC2_METADATA_DISABLED": "true",
		}})
		b := s.open(c)
		request, problems := b.Prepare(t.Context(), planFor(c), key)
		testenv.Must(t, problems.Err())
		_, err := b.Submit(t.Context(), request)
		testenv.Must(t, err)

		file := func(name string) string {
			data, _ := base64.StdEncoding.DecodeString(at(s.get("secrets/sortie-"+runID), "data."+name).(string))
			return string(data)
		}
		for what, holds := range map[string]bool{
			"the Secret has the key if it should": strings.Contains(file("aws-credentials"), "hush") == wantsKeys,
			"nothing else has it":                 !strings.Contains(file("aws-variables")+file("runner-url")+string(request.Text), "hush"),
			"the runner's address is the pods'":   strings.HasPrefix(file("runner-url"), "http://minio.lab:9000/lab/sortie/bin/runner-1?"),
			"so is the endpoint":                  strings.Contains(file("aws-variables"), "http://minio.lab:9000"),
		} {
			testenv.Equal(t, what, holds, true)
		}
	}
}
