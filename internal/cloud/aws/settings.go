package aws

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// The variables that sortie both reads and hands on.
const (
	keyIDVariable    = "AWS_ACCESS_KEY_ID"
	secretVariable   = "AWS_SECRET_ACCESS_KEY"
	tokenVariable    = "AWS_SESSION_TOKEN"
	regionVariable   = "AWS_REGION"
	endpointVariable = "AWS_ENDPOINT_URL"
)

// defaultRegion is where a bucket is first looked for. A server that has it elsewhere says so.
const defaultRegion = "us-east-1"

// regionForm matches a region's name, which becomes part of a host's.
var regionForm = text.Pattern(`^[\w-]+$`)

// settings are what Amazon's variables and files say.
type settings struct {
	// endpoint is nil for Amazon's own servers.
	endpoint *url.URL
	region   string
	// caBundle has the certificates to trust, if those are not the system's.
	caBundle []byte

	// provider is nil if there is none to ask.
	provider sdk.CredentialsProvider
	// latestKey is the id of the key that was last given out.
	latestKey atomic.Value
}

// loadSettings reads a target's variables, and the files that they lead to.
func loadSettings(env map[string]string) (*settings, error) {
	loaded, err := loadConfig(env)
	if err != nil {
		return nil, badSettings(err)
	}
	var profile config.SharedConfig
	for _, source := range loaded.ConfigSources {
		if shared, ok := source.(config.SharedConfig); ok {
			profile = shared
		}
	}

	found := &settings{region: cmp.Or(loaded.Region, defaultRegion), provider: loaded.Credentials}
	if !regionForm().MatchString(found.region) {
		return nil, problem.Errorf(problem.BadValue, "%q is not a region of S3", found.region).
			WithFix("set %s to one such as us-east-1", regionVariable)
	}
	found.endpoint, err = findEndpoint(env, profile)
	if err != nil {
		return nil, err
	}
	if path := cmp.Or(env[caBundleVariable], profile.CustomCABundle); path != "" {
		found.caBundle, err = os.ReadFile(path)
		if err != nil {
			return nil, badSettings(err)
		}
	}
	return found, nil
}

const caBundleVariable = "AWS_CA_BUNDLE"

// renewalMargin is how long before their end temporary keys are renewed, so that none ends during a call.
const renewalMargin = 2 * time.Minute

// loadConfig hands a target's variables to the library, which by itself reads only this process's.
func loadConfig(env map[string]string) (sdk.Config, error) {
	given := sdk.Config{Region: cmp.Or(env[regionVariable], env["AWS_DEFAULT_REGION"])}
	if id, secret := env[keyIDVariable], env[secretVariable]; id != "" && secret != "" {
		given.Credentials = credentials.NewStaticCredentialsProvider(id, secret, env[tokenVariable])
	}
	options := append(libraryOptions(env), config.WithRegion(given.Region), config.WithCredentialsProvider(given.Credentials))

	// Naming a profile keeps the library from this process's keys and profile, which the target will not have.
	profile := cmp.Or(env["AWS_PROFILE"], env["AWS_DEFAULT_PROFILE"])
	own, _ := config.NewEnvConfig() // Loading reports what is wrong with it.
	isForced := profile == "" && (own.SharedConfigProfile != "" || own.Credentials.HasKeys())
	if isForced {
		profile = config.DefaultSharedConfigProfile
	}

	loaded, err := config.LoadDefaultConfig(context.Background(), append(options, config.WithSharedConfigProfile(profile))...)
	if _, isMissing := errors.AsType[config.SharedConfigProfileNotExistError](err); isMissing && isForced {
		return given, nil
	}
	return loaded, err
}

func libraryOptions(env map[string]string) []func(*config.LoadOptions) error {
	options := []func(*config.LoadOptions) error{
		config.WithCredentialsCacheOptions(func(o *sdk.CredentialsCacheOptions) { o.ExpiryWindow = renewalMargin }),
		config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) { o.Client = newMetadataClient(env) }),
	}
	if path := env["AWS_CONFIG_FILE"]; path != "" {
		options = append(options, config.WithSharedConfigFiles([]string{path}))
	}
	if path := env["AWS_SHARED_CREDENTIALS_FILE"]; path != "" {
		options = append(options, config.WithSharedCredentialsFiles([]string{path}))
	}
	if bundle, err := os.ReadFile(env[caBundleVariable]); err == nil { // loadSettings reports one that is unreadable.
		options = append(options, config.WithCustomCABundle(bytes.NewReader(bundle)))
	}
	return options
}

// badSettings does not wrap its cause. A file that is missing would pass for a missing object in the bucket.
func badSettings(err error) error {
	fix := "correct the AWS_ variables, or the profile in ~/.aws/config"
	if _, needsCode := errors.AsType[config.AssumeRoleTokenProviderNotSetError](err); needsCode {
		fix = "sortie cannot ask for an MFA code; `aws configure export-credentials --format env` prints keys to set"
	}
	return problem.Errorf(problem.NoCredentials, "cannot use the settings for S3: %s", err.Error()).WithFix("%s", fix)
}

// findEndpoint looks in the order in which Amazon's own tools do. It returns nil if no endpoint is set.
func findEndpoint(env map[string]string, profile config.SharedConfig) (*url.URL, error) {
	isIgnored := sdk.ToBool(profile.IgnoreConfiguredEndpoints)
	if value := env["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]; value != "" {
		isIgnored = strings.EqualFold(value, "true")
	}
	ofService := profile.Services.ServiceValues["s3"]["endpoint_url"]
	address := cmp.Or(env[endpointVariable+"_S3"], env[endpointVariable], ofService, profile.BaseEndpoint)
	if isIgnored || address == "" {
		return nil, nil
	}

	endpoint, err := url.Parse(strings.TrimRight(address, "/"))
	isBase := err == nil && endpoint.Host != "" && endpoint.RawQuery == "" && endpoint.User == nil
	if !isBase || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		// The address is left out, since it may hold a password.
		return nil, problem.Errorf(problem.BadValue, "the endpoint for S3 is not a base URL").
			WithFix("write %s, or the profile's endpoint_url, as https://host", endpointVariable)
	}
	return endpoint, nil
}
