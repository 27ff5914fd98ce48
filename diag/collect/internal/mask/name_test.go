package mask

import (
	"strings"
	"testing"
)

func TestNamesOfKnownWords(t *testing.T) {
	tests := []struct {
		name, text string
		stays      bool
	}{
		{name: "kube2", text: `root@kube2:~ "nodeName":"kube2" nodes/kube2/ss.txt`},
		{name: "worker-1", text: `"name":"etcd-worker-1" worker-1.internal`},
		{name: "api-server", text: `shop/api-server:http api-server-7d9f8`},
		{name: "redis", text: `"name":"redis" "app":"redis" shop/redis:db service-ABCD2345-shop/redis/tcp/db`},
		{name: "input", text: `"name":"input" type filter hook input`, stays: true},
		{name: "kube-system", text: `"name":"kube-system"`, stays: true},
		{name: "kube-proxy-b", text: `"name":"kube-proxy-b"`, stays: true},
		{name: "kind-control-plane", text: `"name":"kind-control-plane"`, stays: true},
	}
	for _, test := range tests {
		m := New([]byte("key"))
		m.LearnName("shop")
		m.LearnName(test.name)
		m.Learn(test.text)
		masked := m.Names(test.text)
		pseudonym := m.Names(test.name)
		if stays := pseudonym == test.name; stays != test.stays {
			t.Errorf("%s became %s", test.name, pseudonym)
		}
		if strings.Count(masked, pseudonym) != strings.Count(test.text, test.name) || len(masked) != len(test.text) {
			t.Errorf("%s is not %s everywhere in %s", test.name, pseudonym, masked)
		}
	}
}
