package aws

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// logIn is the fix for credentials that are missing or refused.
const logIn = "set " + keyIDVariable + " and " + secretVariable + ", or AWS_PROFILE, or run `aws configure`; " +
	"after a login has expired, run `aws sso login` or `aws login`"

// errNoCredentials means that nothing names any, and that the machine has no role either.
var errNoCredentials error = problem.Errorf(problem.NoCredentials, "found no credentials for S3").WithFix(logIn)

// metadataTimeout bounds a question to the machine's metadata service. Outside Amazon's cloud nothing answers there.
const metadataTimeout = 500 * time.Millisecond

// newMetadataClient returns a client that asks for a token and then for the role, each once and briefly.
func newMetadataClient(env map[string]string) *imds.Client {
	options := imds.Options{
		Endpoint: env["AWS_EC2_METADATA_SERVICE_ENDPOINT"],
		// The transport is a new one, so that the question goes through no proxy.
		HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: metadataTimeout},
		Retryer:    sdk.NopRetryer{},
	}
	if strings.EqualFold(env["AWS_EC2_METADATA_DISABLED"], "true") {
		options.ClientEnableState = imds.ClientDisabled
	}
	return imds.New(options)
}

// keys returns the credentials to sign with. The library renews them when it must.
func (s *settings) keys(ctx context.Context) (sdk.Credentials, error) {
	if s.provider == nil {
		return sdk.Credentials{}, errNoCredentials
	}
	// The library makes its calls with clients of its own, so a key that is new stands for them.
	call := trace.Begin(trace.Cloud, "find credentials")
	keys, err := s.provider.Retrieve(ctx)
	if ctx.Err() != nil {
		return sdk.Credentials{}, ctx.Err()
	}
	if err != nil {
		err = s.explainMissingKeys(err)
		call.End(err)
		return sdk.Credentials{}, err
	}

	if s.latestKey.Swap(keys.AccessKeyID) != keys.AccessKeyID {
		call.End(nil, "from", keys.Source)
	}
	return keys, nil
}

// explainMissingKeys does not wrap its cause. A file that is missing would pass for a missing object in the bucket.
func (s *settings) explainMissingKeys(err error) error {
	// The machine's role is the last place that the library tries.
	isFromMachine := sdk.IsCredentialsProvider(s.provider, (*ec2rolecreds.Provider)(nil))
	hasWorked := s.latestKey.Load() != nil
	_, isNetworks := errors.AsType[*net.OpError](err)

	cause := err.Error()
	switch {
	case isFromMachine && !hasWorked:
		return errNoCredentials
	case isFromMachine || isNetworks:
		return problem.Errorf(problem.CloudUnavailable, "cannot renew the credentials for S3: %s", cause).
			WithFix(checkNetwork)
	case strings.Contains(cause, "process output:"):
		// The library quotes all that was printed, which may hold a key.
		cause = "credential_process did not print the JSON that Amazon describes"
	}
	return problem.Errorf(problem.NoCredentials, "found no credentials for S3 that work: %s", cause).WithFix(logIn)
}

// LogIn fails if there are no credentials.
func (c *Client) LogIn(ctx context.Context) error {
	found, err := c.settings()
	if err != nil {
		return err
	}
	_, err = found.keys(ctx)
	return err
}

// A Grant lets another machine reach a bucket as this one does.
type Grant struct {
	// Variables are Amazon's own, with the keys among them.
	Variables map[string]string
	// IsTemporary is set if the keys will stop working. Expires says when, if that is known.
	IsTemporary bool
	Expires     time.Time
	// CABundle, if set, is the content of the file that AWS_CA_BUNDLE must name there.
	CABundle []byte
}

// Grant returns the credentials that were found, with the bucket's server, and its region as far as that is known.
func (b *Bucket) Grant(ctx context.Context) (Grant, error) {
	found, err := b.client.settings()
	if err != nil {
		return Grant{}, err
	}
	keys, err := found.keys(ctx)
	if err != nil {
		return Grant{}, err
	}

	variables := map[string]string{
		keyIDVariable:  keys.AccessKeyID,
		secretVariable: keys.SecretAccessKey,
		regionVariable: b.routeWith(found).region,
	}
	if keys.SessionToken != "" {
		variables[tokenVariable] = keys.SessionToken
	}
	if found.endpoint != nil {
		variables[endpointVariable] = found.endpoint.String()
	}
	return Grant{
		Variables:   variables,
		IsTemporary: keys.CanExpire || keys.SessionToken != "",
		Expires:     keys.Expires,
		CABundle:    found.caBundle,
	}, nil
}
