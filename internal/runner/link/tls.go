package link

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"math/big"
	"net"
	"time"
)

// KeyVariable carries the Key from the leader to its nodes, which hide it from the job.
const KeyVariable = "SORTIE_LINK_KEY"

// A Key is an attempt's secret. Both ends of a link prove that they hold it.
type Key string

// NewKey makes a key.
func NewKey() Key { return Key(rand.Text()) }

// Derive returns a secret for some other purpose, which does not reveal the key.
func (k Key) Derive(purpose string) string {
	sum := sha256.Sum256([]byte(purpose + "\x00" + string(k)))
	return hex.EncodeToString(sum[:])
}

// config makes both ends derive one key pair, and accept only a peer that has it.
func (k Key) config() (*tls.Config, error) {
	seed, _ := hex.DecodeString(k.Derive("link"))
	private := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	return &tls.Config{
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:             tls.VersionTLS13,
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // names and dates mean nothing here; the key is checked below
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !private.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer does not belong to this run")
			}
			return nil
		},
	}, err
}

// Serve calls handle, in a goroutine of its own, for each node that connects,
// until the listener is closed.
func (k Key) Serve(listener net.Listener, silence time.Duration, handle func(*Conn)) error {
	config, err := k.config()
	if err != nil {
		return err
	}
	go func() {
		for {
			raw, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // out of descriptors, for now
				time.Sleep(100 * time.Millisecond)
				continue
			}
			go func() {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				defer cancel()
				secure := tls.Server(raw, config)
				defer secure.Close()
				if secure.HandshakeContext(ctx) == nil {
					handle(newConn(secure, silence))
				}
			}()
		}
	}()
	return nil
}

// Dial connects to the leader at the first of its addresses that answers.
func (k Key) Dial(ctx context.Context, addresses []string, silence time.Duration) (*Conn, error) {
	config, err := k.config()
	errs := []error{err}
	for i := 0; err == nil && i < len(addresses); i++ {
		dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: 30 * time.Second}}
		raw, dialErr := dialer.DialContext(ctx, "tcp", addresses[i])
		if dialErr == nil {
			return newConn(raw, silence), nil
		}
		errs = append(errs, dialErr)
	}
	return nil, errors.Join(errs...)
}
