//go:build lab && linux

package fixes

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// serve answers with a name on each socket that a listing of ss has on all addresses.
func (n *namespace) serve(name, sockets string) {
	for line := range strings.Lines(sockets) {
		fields := strings.Fields(line)
		host, port, err := net.SplitHostPort(fields[4])
		must(n.t, err)
		switch {
		case host != "*": // a tunnel's, or on loopback
		case fields[0] == "tcp":
			n.listen(name, port)
		default:
			n.listenUDP(name, port)
		}
	}
}

func (n *namespace) listen(name, port string) {
	var listener net.Listener
	must(n.t, n.inside(func() (err error) { listener, err = net.Listen("tcp", ":"+port); return err }))
	n.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, name)
			_ = conn.Close()
		}
	}()
}

func (n *namespace) listenUDP(name, port string) {
	var conn net.PacketConn
	must(n.t, n.inside(func() (err error) { conn, err = net.ListenPacket("udp", ":"+port); return err }))
	n.t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for {
			_, from, err := conn.ReadFrom(make([]byte, 16))
			if err != nil {
				return
			}
			_, _ = conn.WriteTo([]byte(name), from)
		}
	}()
}

// dial is a TCP connection to try.
type dial struct {
	from *namespace
	to   netip.AddrPort
	// source is left to the kernel if it is zero.
	source netip.Addr
}

const (
	// handshakeMillis ends before the first retransmission, which might be sent to a luckier backend.
	handshakeMillis = 500
	// attempts, times the dials that share a fault, make it unlikely that one of every second connection goes unseen.
	attempts = 12
)

// try uses the system calls, because poll tells what the kernel did however late this process gets to run.
func (d dial) try(socket int) error {
	file := os.NewFile(uintptr(socket), "socket")
	defer func() { _ = file.Close() }()
	if d.source.IsValid() {
		if err := unix.Bind(socket, sockaddr(netip.AddrPortFrom(d.source, 0))); err != nil {
			return err
		}
	}
	if err := unix.Connect(socket, sockaddr(d.to)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	if !ready(socket, unix.POLLOUT, handshakeMillis) || !ready(socket, unix.POLLIN, 10_000) {
		return os.ErrDeadlineExceeded
	}
	if n, err := unix.Read(socket, make([]byte, 64)); n <= 0 {
		return errors.Join(errors.New("no answer"), err)
	}
	return nil
}

func ready(socket int, event int16, millis int) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: event}}, millis); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// failures tries each connection several times, and has a line for every try that got no answer.
func failures(dials []dial, attempts int) (failed []string) {
	var tries sync.WaitGroup
	var adding sync.Mutex
	for _, d := range dials {
		must(d.from.t, d.from.inside(func() error {
			for range attempts {
				family := map[bool]int{false: unix.AF_INET, true: unix.AF_INET6}[d.to.Addr().Is6()]
				socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
				if err != nil {
					return err
				}
				tries.Go(func() {
					if err := d.try(socket); err != nil {
						adding.Lock()
						defer adding.Unlock()
						failed = append(failed, fmt.Sprintf("%s → %s: %q", d.from.name, d.to, err))
					}
				})
			}
			return nil
		}))
	}
	tries.Wait()
	slices.Sort(failed)
	return failed
}

// promised returns the connections that Kubernetes says will work: node ports
// and hostPorts from outside, and Services from nodes and pods too.
func (c *cluster) promised() (dials []dial) {
	inside := []*namespace{c.nodes[0].namespace}
	for _, p := range c.pods {
		inside = append(inside, p.namespace)
		for _, port := range p.Spec.Containers[0].Ports {
			if port.HostPort != 0 && !p.Spec.HostNetwork {
				dials = append(dials, dial{from: c.outside, to: netip.AddrPortFrom(p.node.addrs[0], uint16(port.HostPort))})
			}
		}
	}
	for _, s := range c.services {
		for _, n := range c.nodes {
			for _, addr := range n.addrs {
				for _, from := range append(inside[:min(2, len(inside)):min(2, len(inside))], c.outside) {
					dials = append(dials, dial{from: from, to: netip.AddrPortFrom(addr, uint16(s.Spec.Ports[0].NodePort))})
				}
			}
		}
		for _, from := range inside {
			for _, addr := range s.Spec.ClusterIPs {
				dials = append(dials, dial{from: from, to: netip.AddrPortFrom(netip.MustParseAddr(addr), uint16(s.Spec.Ports[0].Port))})
			}
		}
	}
	return dials
}

// eventually waits for what starts by itself: links, neighbours and daemons.
func eventually(done func() bool) bool {
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}
