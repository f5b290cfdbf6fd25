package aws

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/fakes3"
	"github.com/sortie/sortie/test/testenv"
)

type variables = map[string]string

// withFiles returns variables that lead to a config file with this content, and to a credentials file.
func withFiles(t *testing.T, config string, others variables) variables {
	dir := testenv.Dir(t, map[string]string{
		"config":      config,
		"credentials": "[lab]\naws_access_key_id = of-lab\naws_secret_access_key = secret\n",
	})
	env := variables{
		"AWS_CONFIG_FILE":             filepath.Join(dir, "config"),
		"AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "credentials"),
		"AWS_EC2_METADATA_DISABLED":   "true",
	}
	maps.Copy(env, others)
	return env
}

func TestVariablesBeatTheProfile(t *testing.T) {
	const config = "[profile lab]\nregion = eu-west-1\nendpoint_url = https://of-profile.test/\n"
	for _, c := range []struct {
		env  variables
		want string
	}{
		{variables{}, "of-lab eu-west-1 https://of-profile.test"},
		{variables{keyIDVariable: "given", secretVariable: "secret"}, "given eu-west-1 https://of-profile.test"},
		{variables{"AWS_DEFAULT_REGION": "auto", endpointVariable: "http://any.test"}, "of-lab auto http://any.test"},
		{variables{endpointVariable: "http://any.test", "AWS_ENDPOINT_URL_S3": "http://s3.test"}, "of-lab eu-west-1 http://s3.test"},
		{variables{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, "of-lab eu-west-1 "},
	} {
		c.env["AWS_PROFILE"] = "lab"
		grant, err := Connect(withFiles(t, config, c.env)).Bucket("b").Grant(t.Context())
		testenv.Must(t, err)
		got := grant.Variables[keyIDVariable] + " " + grant.Variables[regionVariable] + " " + grant.Variables[endpointVariable]
		testenv.Equal(t, fmt.Sprint(c.env), got, c.want)
		testenv.Equal(t, "is temporary", grant.IsTemporary, false)
	}
}

// A check tries a target's variables in a process that has the user's own.
func TestThisProcessesKeysAndProfileDoNotCount(t *testing.T) {
	t.Setenv(keyIDVariable, "of-process")
	t.Setenv(secretVariable, "secret")
	t.Setenv("AWS_PROFILE", "lab")
	if err := Connect(withFiles(t, "", nil)).LogIn(t.Context()); !problem.Has(err, problem.NoCredentials) {
		t.Errorf("with no keys of its own it gives %v", err)
	}

	for want, env := range map[string]variables{
		"given":      withFiles(t, "", variables{keyIDVariable: "given", secretVariable: "secret"}),
		"of-default": withFiles(t, "[default]\naws_access_key_id = of-default\naws_secret_access_key = secret\n", nil),
	} {
		grant, err := Connect(env).Bucket("b").Grant(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, "the key", grant.Variables[keyIDVariable], want)
	}
}

func TestMistakesInTheSettings(t *testing.T) {
	for _, c := range []struct {
		env      variables
		id, text string
	}{
		{variables{}, problem.NoCredentials, "found no credentials for S3"},
		{variables{"AWS_PROFILE": "nobody"}, problem.NoCredentials, "nobody"},
		{variables{caBundleVariable: "missing.pem"}, problem.NoCredentials, "missing.pem"},
		{variables{endpointVariable: "minio.test:9000"}, problem.BadValue, "not a base URL"},
		{variables{regionVariable: "a.test/"}, problem.BadValue, "not a region"},
	} {
		err := Connect(withFiles(t, "", c.env)).LogIn(t.Context())
		if !problem.Has(err, c.id) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%v gives %v", c.env, err)
		}
	}
}

func TestCredentialProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("its program is a shell script")
	}
	connect := func(output string) *Client {
		dir := testenv.Dir(t, map[string]string{"keys": "#!/bin/sh\necho '" + output + "'\n"})
		return Connect(withFiles(t, "[default]\ncredential_process = "+dir+"/keys\n", nil))
	}
	const keys = `{"Version": 1, "AccessKeyId": "id", "SecretAccessKey": "hush", "SessionToken": "token", ` +
		`"Expiration": "2100-01-01T12:00:00Z"}`
	grant, err := connect(keys).Bucket("b").Grant(t.Context())
	testenv.Must(t, err)
	if !grant.IsTemporary || grant.Expires.Year() != 2100 || grant.Variables[tokenVariable] != "token" {
		t.Errorf("the grant is %+v", grant)
	}

	err = connect("Welcome! " + keys).LogIn(t.Context())
	if !problem.Has(err, problem.NoCredentials) || strings.Contains(err.Error(), "hush") {
		t.Errorf("output that is not JSON gives %v", err)
	}
}

// onMachine returns a client whose only source of credentials is a metadata service on the loopback address.
func onMachine(t *testing.T, service http.HandlerFunc) *Client {
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
	return Connect(withFiles(t, "", variables{"AWS_EC2_METADATA_DISABLED": "", "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.URL}))
}

func TestMachinesRoleIsUsed(t *testing.T) {
	client := onMachine(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		if !strings.HasSuffix(r.URL.Path, "/role") {
			fmt.Fprint(w, "role")
			return
		}
		fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "of-role", "SecretAccessKey": "s", "Token": "t", `+
			`"Expiration": "2100-01-01T00:00:00Z"}`)
	})
	grant, err := client.Bucket("b").Grant(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "the key", grant.Variables[keyIDVariable], "of-role")
}

func TestSilentMetadataServiceIsGivenUp(t *testing.T) {
	var calls atomic.Int32
	client := onMachine(t, func(_ http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		<-r.Context().Done()
	})
	if err := client.LogIn(t.Context()); !problem.Has(err, problem.NoCredentials) || calls.Load() > 2 {
		t.Errorf("after %d calls it gives %v", calls.Load(), err)
	}
}

func TestAddresses(t *testing.T) {
	for _, c := range []struct{ endpoint, region, bucket, want string }{
		{"", "eu-west-1", "lab", "https://lab.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd"},
		{"", "eu-west-1", "lab.data", "https://s3.eu-west-1.amazonaws.com/lab.data/a%20b/c%2Bd"},
		{"", "cn-north-1", "lab", "https://lab.s3.cn-north-1.amazonaws.com.cn/a%20b/c%2Bd"},
		{"http://s3.test:9000/base/", "auto", "lab", "http://s3.test:9000/base/lab/a%20b/c%2Bd"},
	} {
		env := fakes3.Env(c.endpoint)
		env[regionVariable] = c.region
		signed, err := ConnectThrough(fakes3.New(), env).Bucket(c.bucket).SignedURL(t.Context(), "a b/c+d", time.Hour)
		testenv.Must(t, err)
		got, _, _ := strings.Cut(signed, "?")
		testenv.Equal(t, "the address", got, c.want)
	}
}

func TestServersCorrectionOfTheRouteIsKept(t *testing.T) {
	elsewhere := fakes3.Refusal(http.StatusMovedPermanently, "PermanentRedirect")
	defer elsewhere.Body.Close()
	elsewhere.Header.Set("X-Amz-Bucket-Region", "eu-north-1")
	notInPath := fakes3.Refusal(http.StatusBadRequest, "PathStyleRequestNotAllowed")
	defer notInPath.Body.Close()

	for _, c := range []struct {
		endpoint     string
		refusal      *http.Response
		host, region string
	}{
		{"", elsewhere, "bucket.s3.eu-north-1.amazonaws.com", "eu-north-1"},
		{"http://s3.test", notInPath, "bucket.s3.test", "us-east-1"},
	} {
		refused := 0
		server := fakes3.New()
		server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if r.Host == c.host && strings.Contains(r.Header.Get("Authorization"), "/"+c.region+"/") {
				return serve(), nil
			}
			refused++
			return c.refusal, nil
		}
		bucket := ConnectThrough(server, fakes3.Env(c.endpoint)).Bucket(fakes3.Bucket)
		testenv.Must(t, bucket.Delete(t.Context(), "a"))
		testenv.Must(t, bucket.Delete(t.Context(), "b"))
		testenv.Equal(t, "calls refused", refused, 1)

		grant, err := bucket.Grant(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, "the region handed on", grant.Variables[regionVariable], c.region)
	}
}

func TestServerWithItsOwnAuthorityNeedsTheBundle(t *testing.T) {
	server := httptest.NewTLSServer(fakes3.New())
	defer server.Close()
	env := fakes3.Env(server.URL)
	err := Connect(env).Bucket(fakes3.Bucket).Delete(t.Context(), "a")
	if err == nil || !strings.Contains(problem.First(err).Fix, caBundleVariable) {
		t.Errorf("an unknown authority gives %+v", problem.From(err))
	}

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	env[caBundleVariable] = filepath.Join(testenv.Dir(t, map[string]string{"ca.pem": string(certificate)}), "ca.pem")
	testenv.Must(t, Connect(env).Bucket(fakes3.Bucket).Delete(t.Context(), "a"))
}
