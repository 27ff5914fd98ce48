package collect

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// probeScript takes a protocol, a host and a port for each connection, and makes them all at
// once. For each it prints a line: its number, the exit status, and what BusyBox said.
// DNS is asked for the name of its own address, which it knows whatever the cluster's domain.
const probeScript = `n=0
while [ $# -gt 0 ]; do
	(
		if [ "$1" = tcp ]; then
			said=$(nc -w 4 "$2" "$3" -e true 2>&1)
		else
			case $2 in *:*) server="[$2]:$3" ;; *) server="$2:$3" ;; esac
			said=$(nslookup "$2" "$server" 2>&1)
		fi
		status=$?
		set -f
		echo "$n" "$status" $said
	) &
	n=$((n + 1))
	shift 3
done
wait`

const probePatience = 30 * time.Second

// Service returns the NAMESPACE/NAME of the canary's Service.
func (c *Canary) Service() string { return key(c.describe().Service) }

// Probe has one of the started canary's pods connect once to each of tcp, and ask each of dns once
// over UDP. It returns how each ended, those of tcp first. The image must have BusyBox's sh, nc and nslookup.
func (c *Canary) Probe(ctx context.Context, pod string, tcp, dns []netip.AddrPort) ([]report.Outcome, error) {
	if c.client == nil {
		return nil, errors.New("the canary has not been started")
	}
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	var stdout, stderr strings.Builder
	run := c.client.Exec(c.describe().Service.Namespace, pod, kube.CanaryContainer)
	if err := run(ctx, probeCommand(tcp, dns), nil, &stdout, &stderr); err != nil {
		return nil, errors.New(host.OneLine(err.Error()))
	}
	return readProbes(stdout.String(), len(tcp)+len(dns))
}

func probeCommand(tcp, dns []netip.AddrPort) []string {
	argv := []string{"sh", "-c", probeScript, "sh"}
	for _, to := range tcp {
		argv = append(argv, "tcp", to.Addr().String(), fmt.Sprint(to.Port()))
	}
	for _, to := range dns {
		argv = append(argv, "udp", to.Addr().String(), fmt.Sprint(to.Port()))
	}
	return argv
}

func readProbes(output string, count int) ([]report.Outcome, error) {
	lines := map[string]string{}
	for line := range strings.Lines(output) {
		number, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		lines[number] = rest
	}
	outcomes := make([]report.Outcome, count)
	for i := range outcomes {
		line := lines[strconv.Itoa(i)]
		outcomes[i] = outcomeOfProbe(line)
		if outcomes[i] == report.Unknown {
			return nil, fmt.Errorf("BusyBox's nc or nslookup did not say how a connection ended: %q", line)
		}
	}
	return outcomes, nil
}

// outcomeOfProbe reads an exit status and a message.
func outcomeOfProbe(line string) report.Outcome {
	status, said, _ := strings.Cut(line, " ")
	switch {
	case strings.Contains(said, "Connection refused"):
		return report.Refused
	case strings.Contains(said, "unreachable"), strings.Contains(said, "No route"), strings.Contains(said, "not permitted"):
		return report.Unreachable
	case strings.Contains(said, "timed out"):
		return report.Timeout
	case status == "0", strings.Contains(said, "server can't find"): // any answer of DNS shows that the way is open
		return report.OK
	case line == "1": // some builds of nc keep quiet about a refusal
		return report.Refused
	}
	return report.Unknown
}
