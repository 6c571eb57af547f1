package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// certificate is a self-signed one for loopback, followed by its key, in PEM.
var certificate = sync.OnceValue(func() []byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().AddDate(0, 0, 7)}
	signed := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
})

var trusting = sync.OnceValue(func() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate())
	return &tls.Config{RootCAs: roots}
})

func (b *bench) tlsFlags() []string {
	file := filepath.Join(b.dir, "tls.pem")
	check(os.WriteFile(file, certificate(), 0o600))
	return []string{"--tls-cert", file, "--tls-key", file}
}
