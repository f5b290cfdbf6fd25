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
func (k Key) Derive(purpose string) string { return hex.EncodeToString(k.derive(purpose)) }

func (k Key) derive(purpose string) []byte {
	sum := sha256.Sum256([]byte(purpose + "\x00" + string(k)))
	return sum[:]
}

// config makes both ends derive one key pair, and accept only a peer that has it.
func (k Key) config() (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(k.derive("link"))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}

	return &tls.Config{
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:             tls.VersionTLS13,
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // Names and dates mean nothing here, and the key is checked below.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer does not belong to this run")
			}
			return nil
		},
	}, nil
}

// Serve calls handle, in a goroutine of its own, for each node that connects,
// until the listener is closed. A link is closed when its handle returns.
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
			if err != nil { // The process is out of descriptors, for now.
				time.Sleep(100 * time.Millisecond)
				continue
			}
			go serveOne(tls.Server(raw, config), silence, handle)
		}
	}()
	return nil
}

func serveOne(secure *tls.Conn, silence time.Duration, handle func(*Conn)) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if secure.HandshakeContext(ctx) != nil {
		_ = secure.Close() // The peer is not one of the run's.
		return
	}

	conn := NewConn(secure, silence)
	defer conn.Close()
	handle(conn)
}

// Dial connects to the leader at the first of its addresses that answers.
func (k Key) Dial(ctx context.Context, addresses []string, silence time.Duration) (*Conn, error) {
	config, err := k.config()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: 30 * time.Second}}

	var errs []error
	for _, address := range addresses {
		raw, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			return NewConn(raw, silence), nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}
