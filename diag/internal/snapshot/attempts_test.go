package snapshot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const podTable = `$ kubectl get pods -A -o wide
kube-system kube-proxy-x 1/1 Running 0 3d 10.0.0.2 w2
kube-system cilium-abcde 1/1 Running 0 3d 10.0.0.2 w2
kube-system cilium-fghij 1/1 Running 0 3d 10.0.0.1 w1.example.org
shop web-0 1/1 Running 0 3d 10.1.0.2 w2
`

func TestAttempts(t *testing.T) {
	const meter = "  % Total    % Received % Xferd\n   Dload  Upload\n\n  0     0    0     0 --:--:-- --:--:--     0"
	const timeout = "\ncurl: (28) Connection timed out after 2001 milliseconds\n"
	for _, test := range []struct{ text, want string }{
		{"root@w1:~# curl a:81" + timeout, "1 a:81 timeout host=w1 node=w1.example.org"},
		{"me@desk:~$ curl a:81" + timeout, "1 a:81 timeout host=desk"},
		{"root@w7:~# ip route\n" + routes + "root@w7:~# curl a:81" + timeout, "3 a:81 timeout host=w7 node=w2"},
		{"me@desk:~$ ssh w2 'curl -m 2 a:81'" + timeout, "1 a:81 timeout host=w2 node=w2"},
		{"$ kubectl -n shop exec web-0 -- sh -c 'curl a:81'" + timeout, "1 a:81 timeout in pod=shop/web-0"},
		{"$ kubectl exec kube-proxy-x -- curl 'http://a:81'" + timeout, "1 a:81 timeout node=w2"},
		{"root@web-0:/# curl a:81" + timeout, "1 a:81 timeout host=web-0 in pod=shop/web-0"},
		{"$ kubectl run t --rm -it --image busybox -- wget -qO- a\nwget: download timed out\npod \"t\" deleted\n", "1 a:80 timeout in"},
		{"$ kubectl run t -it --image=x -- sh\n# curl a:81" + timeout + "# exit\n$ kubectl version\n$ curl a:82" + timeout,
			"2 a:81 timeout in; 6 a:82 timeout"},
		{"/ # nc -zv a 81\n^C\n", "1 a:81 timeout in"},
		{"$ curl a:81\n{\n  \"status\": \"up\"\n}\n", "1 a:81 ok"},
		{"$ curl a:81\n" + meter + "curl: (7) Failed to connect to a port 81: No route to host\n", "1 a:81 unreachable"},
		{"$ curl a:81\n" + meter + "\npong\n$\n", "1 a:81 ok"},
		{"$ curl a:81\n" + meter + "^C\n$\n", "1 a:81 timeout"},
		{"```\ncurl http://a:81\n```\ngives\n```" + timeout + "```\n", "2 a:81 timeout"},
		{"```\ncurl http://a:81\n```\nSadly\n```\n" + filter + "```\n", ""},
		{"I get this:\n\ncurl: (7) Failed to connect to a port 81: Connection refused\n", "3 a:81 refused"},
		{"When I run curl a:81 it says Connection refused.\n", ""},
		{"$ curl a:81\n$ curl a:82" + timeout, "2 a:82 timeout"},
	} {
		s := load(t, piped("post", test.text), piped("objects", nodes+"\n"+podTable))
		var got []string
		for _, a := range s.Attempts {
			line := fmt.Sprint(a.Source.Line, " ", a.To, " ", a.Outcome, " host=", a.Host, " node=", a.Node)
			line += map[bool]string{true: " in"}[a.InPod] + " pod=" + a.Pod + " "
			for _, unset := range []string{" host= ", " node= ", " pod= "} {
				line = strings.Replace(line, unset, " ", 1)
			}
			got = append(got, strings.TrimSpace(line))
			if want := strings.Split(test.text, "\n")[a.Source.Line-1]; !strings.Contains(want, strings.Fields(a.Text)[0]) {
				t.Errorf("quoted %q, want the program of %q", a.Text, want)
			}
		}
		if strings.Join(got, "; ") != test.want {
			t.Errorf("%s\n got %q\nwant %q", test.text, got, test.want)
		}
		if hasDump := strings.Contains(test.text, routes) || strings.Contains(test.text, filter); len(s.Nodes) > 0 != hasDump {
			t.Errorf("%s\ngave the nodes %q", test.text, outline(s))
		}
	}
}

func TestCiliumFindsItsNode(t *testing.T) {
	const (
		services = "ID   Frontend   Service Type   Backend\n1    0.0.0.0:30080/TCP   NodePort   1 => 10.1.0.2:80/TCP (active)\n" +
			"                                        2 => 10.1.0.3:80/TCP (active)\n"
		bpf    = "SERVICE ADDRESS   BACKEND ADDRESS (REVNAT_ID) (SLOT)\n0.0.0.0:30080 (0)   0.0.0.0:0 (6) (0) [NodePort]\n"
		status = "KVStore:   Ok   Disabled\nKubernetes:   Ok\nCilium:   Ok\nNodeMonitor:   Disabled\nIPAM:   IPv4: 3/254\n" +
			"KubeProxyReplacement Details:\n  Status:   True\n  Devices:   eth0 10.0.0.2\n  Services:\n  - NodePort:   Enabled\n"
		exec = "$ kubectl -n kube-system exec "
	)
	for name, test := range map[string]struct {
		files files
		want  []string
	}{
		"by the pod": {files{"post.txt": exec + "cilium-fghij -- cilium service list\n" + services +
			exec + "cilium-abcde -- cilium bpf lb list\n" + bpf},
			[]string{"w2 cilium-bpf-lb-list", "w1.example.org cilium-service-list"}},
		"by a device's address": {files{"post.txt": exec + "ds/cilium -- cilium status --verbose\n" + status +
			exec + "ds/cilium -- cilium service list\n" + services},
			[]string{"w2 cilium-service-list", "w2 cilium-status"}},
		"in a bundle": {files{
			"nodes/w2/cilium-service-list.json": "[]\n", "nodes/w2/cilium-bpf-lb-list.txt": bpf, "nodes/w2/cilium-status.txt": status,
		}, []string{"w2 cilium-bpf-lb-list", "w2 cilium-service-list-json", "w2 cilium-status"}},
	} {
		s := load(t, test.files.folder(), piped("objects", nodes+"\n"+podTable))
		var got []string
		for _, kind := range []string{"cilium-bpf-lb-list", "cilium-service-list", "cilium-service-list-json", "cilium-status"} {
			for _, input := range s.Inputs {
				if input.Kind == kind {
					got = append(got, input.Node+" "+kind)
				}
			}
		}
		if diff := cmp.Diff(test.want, got); diff != "" || len(s.Problems) > 0 {
			t.Errorf("%s: %v (-want +got):\n%s", name, s.Problems, diff)
		}
		for _, node := range s.Nodes {
			if listing := node.Cilium.Services; listing != nil && !listing.Whole {
				t.Errorf("%s: the service list of %s is not whole", name, node.Name)
			}
		}
	}
}
