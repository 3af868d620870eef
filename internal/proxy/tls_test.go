package proxy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/curfew-go/curfew/internal/proxy"
)

// certify writes a trusted certificate for name, with its key, and returns the file.
func (r *rig) certify(name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.check(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = name
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	r.check(err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	r.options.Roots.AppendCertsFromPEM(text)
	file := filepath.Join(r.TempDir(), "both.pem")
	r.check(os.WriteFile(file, text, 0o600))
	return file
}

// serveTLS serves h over HTTP/1.1 and HTTP/2, and returns its port.
func (r *rig) serveTLS(addr, name string, h http.Handler) string {
	file := r.certify(name)
	pair, err := tls.LoadX509KeyPair(file, file)
	r.check(err)
	l, err := r.options.Listen(addr)
	r.check(err)
	server := &http.Server{Handler: h, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ErrorLog: log.New(io.Discard, "", 0)}
	go server.ServeTLS(l, "", "") //nolint:errcheck // It ends with Close.
	r.Cleanup(func() { _ = server.Close() })
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return port
}

func TestTLSOnBothSides(t *testing.T) {
	virtual(t, func(r *rig) {
		seen := &witness{next: transfers()}
		r.serveTLS(app, "app", seen)
		c := proxy.Config{Listen: front, Application: proxy.Target{URLs: []string{"https://" + app}}}
		c.CertFile = r.certify("shop")
		c.KeyFile = c.CertFile
		r.start(c)
		for _, protocol := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP2, (*http.Protocols).SetHTTP1} {
			r.client = r.newClient(protocol)
			r.want(r.post("https://"+front+"/upload", "order"), http.StatusOK)
			equal(r, "the application's protocol", seen.last().Proto, "HTTP/2.0")
			r.wantHeaders(seen.last().Header, "X-Forwarded-Proto", "https")
		}
		socket := r.openSocket("https://" + front)
		defer socket.Close()
		equal(r, "the WebSocket echoes", echoes(socket), true)
	})
}

func TestAReloadRenewsTheCertificate(t *testing.T) {
	virtual(t, func(r *rig) {
		r.watch(app)
		c := plain()
		c.CertFile = r.certify("wrong")
		c.KeyFile = c.CertFile
		p := r.start(c)
		if a := r.get("https://" + front); a.err == nil {
			r.Fatal("a certificate for another name was accepted")
		}
		r.check(os.Rename(r.certify("shop"), c.CertFile))
		r.check(p.Reload(c))
		r.want(r.get("https://"+front), http.StatusOK)
		if err := p.Reload(plain()); err == nil {
			r.Error("TLS was turned off under open connections")
		}
	})
}

func TestATargetsCertificateIsChecked(t *testing.T) {
	virtual(t, func(r *rig) {
		r.serveTLS(app, "other", new(witness))
		r.watch(stock)
		c := sidecar(zeroPolicy)
		c.Application.URLs, c.Dependencies[0].Target.URLs = []string{"https://" + app}, []string{"https://" + stock}
		r.start(c)
		r.wantFailure(r.get(front), http.StatusBadGateway, "tls_certificate_error", "did not run")
		r.wantFailure(r.get(stockDoor), http.StatusBadGateway, "tls_protocol_error", "did not run")
	})
}

func TestEachReplicaIsCalledByItsOwnName(t *testing.T) {
	virtual(t, func(r *rig) {
		replicas := map[string]*witness{"east": {}, "west": {}}
		c := sidecar(zeroPolicy)
		c.Dependencies[0].Target.URLs = nil
		for name, seen := range replicas {
			r.serveTLS(name+":8443", name, seen)
			c.Dependencies[0].Target.URLs = append(c.Dependencies[0].Target.URLs, "https://"+name+":8443")
		}
		r.start(c)
		for range 100 {
			r.want(r.get(stockDoor), http.StatusOK)
		}
		for name, seen := range replicas {
			equal(r, "Host", seen.last().Host, name+":8443")
		}
	})
}

func TestReplicasFromDNSShareTheNameInTheURL(t *testing.T) {
	r, seen := sockets(t), new(witness)
	port := r.serveTLS(anyPort, "stock.test", seen)
	p := r.start(proxy.Config{Dependencies: []proxy.Dependency{{
		Name: "stock", Listen: anyPort, Target: proxy.Target{URLs: []string{"https://stock.test"}, DNS: "127.0.0.1:" + port},
	}}})
	r.want(r.get(p.CallAddr("stock")), http.StatusOK)
	equal(r, "Host", seen.last().Host, "stock.test")
}
