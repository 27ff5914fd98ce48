//go:build lab

package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// prober makes real connections, one at a time, and plays both their ends. A
// veth delivers a packet within the system call that sends it, so once no
// socket has anything to do the connection is over, and nothing need wait.
type prober struct {
	net     *network
	poller  int
	servers map[int]server
	// port is the client port last used. Each connection has its own, so that it
	// meets no conntrack entry of another.
	port int
}

type server struct {
	backend string
	tcp     bool
	// port is set for a socket that listens, and zero for an accepted one.
	port int
}

const firstPort, lastPort = 33000, 60000

func newProber(n *network) *prober {
	p := &prober{net: n, poller: must(unix.EpollCreate1(unix.EPOLL_CLOEXEC)), servers: map[int]server{}, port: firstPort}
	for _, name := range slices.Concat(nodeNames[:], podNames[:]) {
		backend := name
		if slices.Contains(nodeNames[:], name) {
			backend = "node"
		}
		for _, port := range openPorts {
			for _, tcp := range []bool{true, false} {
				fd := p.socket(name, tcp, n.either("0.0.0.0", "::"), port)
				if tcp {
					check(unix.Listen(fd, 4096))
					delayACKs(fd)
				} else {
					p.enable(fd, unix.IP_PKTINFO, unix.IPV6_RECVPKTINFO)
				}
				p.serve(fd, server{backend, tcp, port})
			}
		}
	}
	return p
}

func (p *prober) close() {
	for fd := range p.servers {
		check(unix.Close(fd))
	}
	check(unix.Close(p.poller))
}

// delayACKs has ACKs ride on data, so that a connection is the four packets
// that are simulated.
func delayACKs(fd int) { check(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)) }

func (p *prober) enable(fd, ipv4Option, ipv6Option int) {
	if p.net.IPv6 {
		check(unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, ipv6Option, 1))
	} else {
		check(unix.SetsockoptInt(fd, unix.IPPROTO_IP, ipv4Option, 1))
	}
}

func (p *prober) socket(host string, tcp bool, addr string, port int) int {
	family, kind := unix.AF_INET, unix.SOCK_DGRAM
	if p.net.IPv6 {
		family = unix.AF_INET6
	}
	if tcp {
		kind = unix.SOCK_STREAM
	}
	p.net.hosts[host].enter()
	fd := must(unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	check(unix.Bind(fd, sockaddr(netip.AddrPortFrom(netip.MustParseAddr(addr), uint16(port)))))
	return fd
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

func addrPort(a unix.Sockaddr) netip.AddrPort {
	if a, ok := a.(*unix.SockaddrInet4); ok {
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	}
	return netip.AddrPortFrom(netip.AddrFrom16(a.(*unix.SockaddrInet6).Addr), uint16(a.(*unix.SockaddrInet6).Port))
}

func (p *prober) serve(fd int, s server) {
	p.servers[fd] = s
	check(unix.EpollCtl(p.poller, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
}

// hangUp closes a socket without sending anything.
func (p *prober) hangUp(fd int) {
	// A child that another thread is starting may hold a copy, which would keep it polled.
	_ = unix.EpollCtl(p.poller, unix.EPOLL_CTL_DEL, fd, nil)         // a client is not polled
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, 1) // UDP is silent anyway
	check(unix.Close(fd))
	delete(p.servers, fd)
}

// forget empties the nodes' conntrack tables.
func (p *prober) forget() {
	p.net.awaitQuiet() // a flush makes no headway in a storm
	for _, name := range nodeNames {
		p.net.hosts[name].flushConntrack()
	}
}

// openRecent returns the files that control the nodes' lists of the recent match.
func (p *prober) openRecent() (files []int) {
	for _, name := range nodeNames {
		p.net.hosts[name].enter()
		for _, list := range recentLists {
			fd, err := unix.Open("/proc/thread-self/net/xt_recent/"+list, unix.O_WRONLY|unix.O_CLOEXEC, 0)
			if !errors.Is(err, os.ErrNotExist) {
				files = append(files, must(fd, err))
			}
		}
	}
	return files
}

// probe makes a connection. It calls silence a timeout once patience runs out.
func (p *prober) probe(conn Connection, patience time.Duration) Ending {
	if p.port++; p.port > lastPort {
		p.port = firstPort
	}
	tcp, local := conn.Protocol == "tcp", p.net.either("0.0.0.0", "::")
	if conn.From == farClient {
		local = p.net.far()
	}
	fd := p.socket(conn.From, tcp, local, p.port)
	defer func() {
		p.hangUp(fd)
		for accepted, s := range p.servers {
			if s.port == 0 {
				p.hangUp(accepted)
			}
		}
	}()
	if tcp {
		delayACKs(fd)
	} else {
		p.enable(fd, unix.IP_RECVERR, unix.IPV6_RECVERR)
	}
	token, buffer := strconv.Itoa(p.port), make([]byte, 64)
	var answered Ending
	err := unix.Connect(fd, sockaddr(conn.To))
	for sent, deadline := false, time.Now().Add(patience); ; {
		if outcome := outcomeOf(err); outcome != "" {
			return Ending{Outcome: outcome}
		}
		busy := p.answer(token, &answered)
		// This also gives the ICMP errors that TCP would only report after retrying.
		if code := must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)); code != 0 {
			err = unix.Errno(code)
			continue
		}
		var n int
		if !sent {
			err = unix.Send(fd, []byte(token), unix.MSG_NOSIGNAL)
			sent = !errors.Is(err, unix.EAGAIN)
			busy = busy || sent
		} else if n, err = unix.Read(fd, buffer); err == nil && string(buffer[:n]) == token {
			return answered
		}
		if !busy && outcomeOf(err) == "" {
			if !time.Now().Before(deadline) {
				return Ending{Outcome: report.Timeout}
			}
			time.Sleep(patience / 4)
		}
	}
}

// outcomeOf returns "" for an error that does not end the connection.
func outcomeOf(err error) report.Outcome {
	var code unix.Errno
	errors.As(err, &code)
	switch code {
	case 0, unix.EINPROGRESS, unix.EAGAIN, unix.EPERM, unix.ENOBUFS: // the last two: a rule took the datagram, and may yet answer it
		return ""
	case unix.ECONNREFUSED, unix.ECONNRESET:
		return report.Refused
	case unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EACCES, unix.ENOPROTOOPT, unix.EINVAL: // the last: a blackhole route
		return report.Unreachable
	}
	panic(failure{fmt.Errorf("a connection ended in an unforeseen way: %w", err)})
}

// answer has the servers echo the token, and notes who did. It reports whether
// any had something to do.
func (p *prober) answer(token string, answered *Ending) bool {
	events := make([]unix.EpollEvent, 4)
	ready, err := unix.EpollWait(p.poller, events, 0)
	if errors.Is(err, unix.EINTR) {
		return true
	}
	check(err)
	for _, event := range events[:ready] {
		fd, s := int(event.Fd), p.servers[int(event.Fd)]
		if s.tcp && s.port != 0 {
			if accepted, _, err := unix.Accept4(fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC); err == nil {
				p.serve(accepted, server{s.backend, true, 0})
			}
			continue
		}
		buffer, control := make([]byte, 64), make([]byte, 64)
		n, controlLen, _, peer, err := unix.Recvmsg(fd, buffer, control, 0)
		if s.tcp && err == nil {
			peer, err = unix.Getpeername(fd)
		}
		// NAT can turn an answer into a request, which two servers would echo for ever.
		if err != nil || string(buffer[:n]) != token || answered.Outcome != "" {
			if s.tcp {
				p.hangUp(fd)
			}
			continue
		}
		var target netip.AddrPort
		if s.tcp {
			target, control = addrPort(must(unix.Getsockname(fd))), nil
		} else {
			var addr netip.Addr
			addr, control = answerFrom(control[unix.CmsgLen(0):controlLen], p.net.IPv6)
			target = netip.AddrPortFrom(addr, uint16(s.port))
		}
		*answered = Ending{report.OK, s.backend, target.String(), addrPort(peer).Addr().String()}
		_ = unix.Sendmsg(fd, buffer[:n], control, peer, unix.MSG_NOSIGNAL) // the rules may refuse it
	}
	return ready > 0
}

// answerFrom returns the address that a datagram came to, and the control
// message that answers from it.
func answerFrom(info []byte, ipv6 bool) (netip.Addr, []byte) {
	if ipv6 {
		addr := [16]byte(info)
		from := unix.Inet6Pktinfo{Addr: addr}
		if netip.AddrFrom16(addr).IsLinkLocalUnicast() {
			from.Ifindex = binary.NativeEndian.Uint32(info[16:])
		}
		return netip.AddrFrom16(addr), unix.PktInfo6(&from)
	}
	addr := [4]byte(info[8:])
	return netip.AddrFrom4(addr), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: addr})
}
