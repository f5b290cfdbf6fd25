// Package aws is the one way that sortie calls S3, at Amazon or on any server that speaks its protocol.
//
// Amazon's library finds the credentials and signs. The calls themselves are plain
// REST, since the library's client for S3 is twice the size of all the rest.
package aws

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A Client makes calls. It reads its settings, and looks for credentials, when it first needs them.
type Client struct {
	settings func() (*settings, error)
	network  func() http.RoundTripper
	// reached is set once the server has answered, after which a network that fails is likely to come back.
	reached atomic.Bool
}

// Connect returns a client with the server and the credentials that these variables lead to.
func Connect(env map[string]string) *Client {
	c := &Client{settings: sync.OnceValues(func() (*settings, error) { return loadSettings(env) })}
	c.network = sync.OnceValue(func() http.RoundTripper {
		found, _ := c.settings() // No call is made without them.
		return newTransport(found.caBundle)
	})
	return c
}

// ConnectThrough is Connect with another way to the network.
func ConnectThrough(network http.RoundTripper, env map[string]string) *Client {
	c := Connect(env)
	c.network = func() http.RoundTripper { return network }
	return c
}

func newTransport(caBundle []byte) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	transport.MaxIdleConnsPerHost = 64
	transport.ResponseHeaderTimeout = 2 * time.Minute
	// One HTTP/2 connection would carry all the parts of a transfer, at the speed of one.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = &tls.Config{}

	if caBundle != nil {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(caBundle)
	}
	return transport
}
