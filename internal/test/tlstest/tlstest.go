// Package tlstest puts TLS on a pair of connections, for tests and benchmarks. It is apart from testkit because
// crypto/tls makes every test binary that imports it slower to link.
package tlstest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"time"

	"github.com/throttle/throttle/internal/test/testkit"
)

// Pair returns a client on near and a server on far, with their handshake done.
func Pair(near, far net.Conn) (client, server *tls.Conn, err error) {
	const name = "server.test"
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(testkit.Must(x509.ParseCertificate(der)))

	client = tls.Client(near, &tls.Config{ServerName: name, RootCAs: roots})
	server = tls.Server(far, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	done := make(chan error, 1)
	go func() { done <- server.Handshake() }()
	return client, server, errors.Join(client.Handshake(), <-done)
}
