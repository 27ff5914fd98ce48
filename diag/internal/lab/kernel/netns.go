//go:build lab

package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// failure carries an error of the lab itself up to sealed, since no caller on
// the way could do anything about it.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// sealed runs work on a thread of its own, which first leaves the machine's
// network for good: no mistake in the work can reach it. All use of namespaces
// must be on that thread.
func sealed(work func()) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		done <- attempt(func() {
			if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
				check(fmt.Errorf("making a network namespace, which takes root: %w", err))
			}
			work()
		})
	}()
	return <-done
}

// attempt returns the failure that ends work, if any.
func attempt(work func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			f, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = f.error
		}
	}()
	work()
	return nil
}

// namespace is a network namespace without a name. It lives as long as its files are open.
type namespace struct{ fd, netfilter int }

func newNamespace() *namespace {
	check(unix.Unshare(unix.CLONE_NEWNET))
	return &namespace{
		fd:        must(unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)),
		netfilter: must(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)),
	}
}

func (n *namespace) close() {
	check(unix.Close(n.netfilter))
	check(unix.Close(n.fd))
}

func (n *namespace) enter() { check(unix.Setns(n.fd, unix.CLONE_NEWNET)) }

// path names the namespace for ip.
func (n *namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.fd) }

// run returns a command's output.
func (n *namespace) run(command, input string) string {
	n.enter()
	words := strings.Fields(command)
	cmd := exec.Command(words[0], words[1:]...)
	// iptables' lock is for the whole machine, and nothing else uses this namespace.
	cmd.Env = []string{"XTABLES_LOCKFILE=/proc/self/comm", "LC_ALL=C"}
	var stdout, stderr bytes.Buffer
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; input != "" {
		cmd.Stdin = strings.NewReader(input)
	}
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w: %s\n%s", command, err, &stderr, input))
	}
	return stdout.String()
}

// set writes sysctls, given as NAME VALUE NAME VALUE ….
func (n *namespace) set(settings ...string) {
	n.enter()
	for i := 0; i < len(settings); i += 2 {
		check(os.WriteFile("/proc/sys/"+settings[i], []byte(settings[i+1]+"\n"), 0))
	}
}

// request sends one message to netfilter, which is much cheaper than starting a tool.
func (n *namespace) request(subsystem, message, flags uint16, attributes []byte) {
	order := binary.NativeEndian
	m := make([]byte, unix.NLMSG_HDRLEN+4, 256) // then a zero nfgenmsg: any family
	m = append(m, attributes...)
	order.PutUint32(m, uint32(len(m)))
	order.PutUint16(m[4:], subsystem<<8|message)
	order.PutUint16(m[6:], unix.NLM_F_REQUEST|unix.NLM_F_ACK|flags)
	must(unix.Write(n.netfilter, m))
	must(unix.Read(n.netfilter, m[:cap(m)]))
	if code := int32(order.Uint32(m[unix.NLMSG_HDRLEN:])); code != 0 {
		check(fmt.Errorf("netfilter request %d/%d: %w", subsystem, message, unix.Errno(-code)))
	}
}

func (n *namespace) flushConntrack() {
	const deleteEntries = 2
	n.request(unix.NFNL_SUBSYS_CTNETLINK, deleteEntries, 0, nil)
}

// addAccount makes the counter that the nfacct match needs.
func (n *namespace) addAccount() {
	name := binary.NativeEndian.AppendUint16(nil, uint16(4+len(accountName)+1))
	name = binary.NativeEndian.AppendUint16(name, 1)
	n.request(unix.NFNL_SUBSYS_ACCT, 0, unix.NLM_F_CREATE, append(name, accountName+"\x00"...))
}
