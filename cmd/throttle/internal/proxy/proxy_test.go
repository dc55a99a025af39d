package proxy

import (
	"net"
	"testing"
)

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"8080": "127.0.0.1:8080", ":8080": "127.0.0.1:8080", "\t0.0.0.0:80\r": "0.0.0.0:80", "[::1]:80": "[::1]:80", "db:5432": "db:5432",
		"": "", "db": "", "::1": "", "70000": "", "http://db:80": "",
	} {
		if got, err := address("to", text); got != want || (err == nil) != (want != "") {
			t.Errorf("address(%q) = %q, %v, want %q", text, got, err, want)
		}
	}
	own := &net.TCPAddr{IP: net.IPv4zero, Port: 80}
	for to, want := range map[string]bool{"localhost:80": true, "127.0.0.1:80": true, "127.0.0.1:81": false, "db:80": false} {
		if leadsBack(to, own) != want {
			t.Errorf("leadsBack(%q) = %v", to, !want)
		}
	}
}
