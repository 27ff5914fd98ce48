package host

import (
	"os/exec"
	"strings"
	"testing"
)

func TestScriptStripsConfigurationAsACollectionDoes(t *testing.T) {
	if _, err := exec.LookPath("awk"); err != nil {
		t.Skip("the script needs awk")
	}
	_, fromTheFunction, _ := strings.Cut(Script(), "\nstripEtc() {")
	body, _, _ := strings.Cut(fromTheFunction, "\n}\n")
	for name, text := range map[string]string{
		"sysctl.d/a.conf":       "# SECRET\nnet.ipv4.tcp_fastopen_key = SECRET\nnet.ipv4.ip_forward = 1\n",
		"modules":               "# SECRET\n\nbr_netfilter\n",
		"firewalld/zones/a.xml": "<zone><!-- SECRET\nSECRET --><description>SECRET</description>\n<forward/></zone>\n",
		"nftables.conf":         "# SECRET\ntable ip a { # SECRET\n\tcomment \"#1\"\n}\n",
		"ufw/user.rules":        "# SECRET\n### tuple ### allow tcp 22 comment=5ec2e7\n-A a -j ACCEPT\n",
	} {
		strip := exec.CommandContext(t.Context(), "sh", "-c", "stripEtc() {"+body+"\n}\nstripEtc "+name)
		strip.Stdin = strings.NewReader(text)
		got, err := strip.CombinedOutput()
		if want := stripped(name, text); err != nil || string(got) != want || strings.Contains(want, "SECRET") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}
