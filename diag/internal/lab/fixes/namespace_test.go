//go:build lab && linux

package fixes

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// namespace is a sealed machine: its own network, mounts and processes. All
// of it ends when the test closes, or loses, the pipe to its first process.
type namespace struct {
	t    *testing.T
	name string
	pid  int
}

const boot = `
mount -t tmpfs tmpfs /run
cd /proc/sys/net
echo 0 > ipv4/icmp_ratemask
echo 0 > ipv6/conf/default/accept_dad
ip link set lo up
echo ready
exec cat`

func newNamespace(t *testing.T, name string) *namespace {
	t.Helper()
	first := exec.Command("sh", "-ec", boot)
	first.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	var complaints bytes.Buffer
	first.Stderr = &complaints
	life, err := first.StdinPipe()
	must(t, err)
	out, err := first.StdoutPipe()
	must(t, err)
	must(t, first.Start())
	t.Cleanup(func() { _, _ = life.Close(), first.Wait() })
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("%s did not start: %v: %s", name, first.Wait(), &complaints)
	}
	return &namespace{t, name, first.Process.Pid}
}

func (n *namespace) try(script, input string) (string, error) {
	sh := exec.Command("nsenter", "--target", strconv.Itoa(n.pid), "--net", "--mount", "--pid", "sh", "-ec", script)
	sh.Stdin = strings.NewReader(input)
	out, err := sh.CombinedOutput()
	return string(out), err
}

// sh runs a script, which must succeed.
func (n *namespace) sh(script string) string {
	n.t.Helper()
	out, err := n.try(script, "")
	if err != nil {
		n.t.Fatalf("%s: %s: %v\n%s", n.name, script, err, out)
	}
	return out
}

// feed runs a script on some input, unless there is none.
func (n *namespace) feed(script, input string) {
	n.t.Helper()
	if input == "" {
		return
	}
	if out, err := n.try(script, input); err != nil {
		n.t.Fatalf("%s: %s: %v\n%s", n.name, script, err, out)
	}
}

func (n *namespace) netPath() string { return fmt.Sprintf("/proc/%d/ns/net", n.pid) }

// inside runs f on a thread in the namespace's network. Sockets stay there.
func (n *namespace) inside(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends with f
		net, err := os.Open(n.netPath())
		if err == nil {
			err = unix.Setns(int(net.Fd()), unix.CLONE_NEWNET)
			_ = net.Close()
		}
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
