//go:build linux

package kubernetes_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestClientCertificateIsShown(t *testing.T) {
	s := newServer(t)
	s.TLS.ClientAuth = tls.RequireAnyClientCert // The server's own will do, which the file ca has.
	der, err := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	testenv.Must(t, err)
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})

	for user, isLetIn := range map[string]bool{
		"{token: good}": false,
		"{token: good, client-certificate: ca, client-key-data: " + base64.StdEncoding.EncodeToString(private) + "}": true,
	} {
		s.logInWith(user)
		b, _ := s.newRun("")
		testenv.Equal(t, "the call has worked", b.Release(t.Context(), key) == nil, isLetIn)
	}
}
