package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"net/url"
	"testing"
)

func TestEachCertificateFieldGivesOneNameOrNone(t *testing.T) {
	request := &http.Request{TLS: &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{
		Subject:        pkix.Name{CommonName: "till", Organization: []string{"Shop"}},
		URIs:           []*url.URL{{Scheme: "spiffe", Host: "shop.example", Path: "/till"}},
		EmailAddresses: []string{"till@shop.example"},
		DNSNames:       []string{"a.shop.example", "b.shop.example"},
	}}}}}
	for field, want := range map[string]string{
		"subject": "certificate:subject:CN=till,O=Shop",
		"uri":     "certificate:uri:spiffe://shop.example/till",
		"email":   "certificate:email:till@shop.example",
		"dns":     "",
	} {
		if got, err := certificateClient(field)(request); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gives %q (error: %v), want %q", field, got, err, want)
		}
	}
}
