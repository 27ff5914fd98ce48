package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iptables"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/nft"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var iptablesProgram = regexp.MustCompile(`^ip(6?)tables(-nft|-legacy)?$`)

// ErrUnknownProgram is returned by Apply for a program that it does not model.
var ErrUnknownProgram = errors.New("not a program whose effect can be simulated")

// Apply returns the host as it would be after a command of iptables, nft, ipset,
// ip, bridge, sysctl, modprobe, ethtool or conntrack. A form whose whole effect
// is not modelled is an error.
func (h *Host) Apply(args []string) (*Host, error) {
	if len(args) == 0 {
		return nil, ErrUnknownProgram
	}
	edited := *h
	edited.settings = maps.Clone(h.settings)
	var err error
	switch program := args[0]; {
	case iptablesProgram.MatchString(program):
		err = edited.runIPTables(program, args[1:])
	case program == "nft":
		err = edited.runNFT(args[1:])
	case program == "ipset":
		err = edited.runIPSet(args[1:])
	case program == "ip" || program == "bridge":
		edited.network, err = h.network.Complete().Apply(args)
	case program == "sysctl":
		err = edited.runSysctl(args[1:])
	case slices.Equal(args, []string{"modprobe", "br_netfilter"}):
		edited.set("net.bridge.bridge-nf-call-iptables", h.number(1, "net.bridge.bridge-nf-call-iptables"))
		edited.set("net.bridge.bridge-nf-call-ip6tables", h.number(1, "net.bridge.bridge-nf-call-ip6tables"))
	case slices.Equal(args, []string{"modprobe", "-r", "br_netfilter"}), slices.Equal(args, []string{"rmmod", "br_netfilter"}):
		edited.unloadBridgeNetfilter()
	case program == "ethtool":
		err = edited.runEthtool(args[1:])
	case program == "conntrack":
		err = edited.runConntrack(args[1:])
	default:
		err = ErrUnknownProgram
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", args[0], err)
	}
	edited.hooks = newHooks(edited.tables)
	edited.deriveNetwork()
	return &edited, nil
}

// RuleArguments splits a line of iptables-save into the arguments that made it.
func RuleArguments(line string) ([]string, error) { return iptables.Words(line) }

func (h *Host) runIPTables(program string, args []string) error {
	parts := iptablesProgram.FindStringSubmatch(program)
	backend, family, name := packet.Backend("iptables"+parts[2]), packet.IPv4, iptables.TableOf(args)
	if parts[1] != "" {
		family = packet.IPv6
	}
	fitting := slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return t.Family != family || t.Name != name || t.Backend == packet.NFTables ||
			t.Backend != backend && t.Backend != packet.IPTables && backend != packet.IPTables
	})
	if len(fitting) > 1 {
		return fmt.Errorf("both backends have a %s table: say %s-nft or %[2]s-legacy", name, "ip"+parts[1]+"tables")
	}
	var err error
	if len(fitting) == 0 {
		fitting = make([]*ruleset.Table, 1)
		if fitting[0], err = iptables.EmptyTable(backend, family, name); err != nil {
			return err
		}
	}
	changed, err := iptables.Apply(fitting[0], args)
	if err == nil {
		h.replaceTable(changed)
	}
	return err
}

func (h *Host) runNFT(args []string) error {
	native := slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool { return t.Backend != packet.NFTables })
	if words := nftTableCommand.FindStringSubmatch(strings.Join(args, " ")); words != nil {
		return h.runNFTOnTable(words[1], packet.Family(cmp.Or(words[2], "ip")), words[3])
	}
	changed, err := nft.Apply(native, args)
	if err == nil {
		h.replaceTable(changed)
	}
	return err
}

var nftTableCommand = regexp.MustCompile(`^(?:(add|delete|destroy) +)?table +(?:(ip6?|inet|bridge|netdev|arp) +)?([-\w.]+)[ ;]*$`)

// runNFTOnTable adds or deletes a whole table. nft can delete those of iptables-nft too.
func (h *Host) runNFTOnTable(verb string, family packet.Family, name string) error {
	isNamed := func(t *ruleset.Table) bool {
		return t.Family == family && t.Name == name && (t.Backend == packet.NFTables || t.Backend == packet.IPTablesNFT)
	}
	exists := slices.ContainsFunc(h.tables, isNamed)
	switch {
	case verb == "delete" && !exists:
		return fmt.Errorf("there is no table %s %.60q", family, name)
	case verb == "delete", verb == "destroy":
		h.tables = slices.DeleteFunc(slices.Clone(h.tables), isNamed)
	case !exists:
		h.replaceTable(ruleset.NewTable(packet.NFTables, family, name, packet.Source{}))
	}
	return nil
}

// unloadBridgeNetfilter takes the module's settings away. If their absence would not be telling, they are set to 0.
func (h *Host) unloadBridgeNetfilter() {
	names := []string{"net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"}
	for _, name := range names {
		delete(h.settings, name)
	}
	if h.bridgeNetfilterLoaded() != 0 {
		for _, name := range names {
			h.set(name, 0)
		}
	}
}

func (h *Host) replaceTable(t *ruleset.Table) {
	h.tables = append(slices.DeleteFunc(slices.Clone(h.tables), func(old *ruleset.Table) bool {
		return old.Backend == t.Backend && old.Family == t.Family && old.Name == t.Name && old.Source == t.Source
	}), t)
}

func (h *Host) runIPSet(args []string) error {
	if len(args) != 3 {
		return errors.New("only \"add SET MEMBER\" and \"del SET MEMBER\" can be simulated")
	}
	if h.ipsets[args[1]] == nil {
		return fmt.Errorf("there is no set %q", args[1])
	}
	changed, err := iptables.ApplyIPSet(h.ipsets[args[1]], args[0], args[2])
	h.ipsets = maps.Clone(h.ipsets)
	h.ipsets[args[1]] = changed
	return err
}

// modelledSetting admits no link name that sysctl would read as a pattern or as "..".
var modelledSetting = regexp.MustCompile(`^net\.(ipv4\.ip_forward|ipv6\.conf\.all\.forwarding|bridge\.bridge-nf-call-ip6?tables|` +
	`netfilter\.nf_conntrack_max|ipv4\.conf\.[^./*?[][^.*?[]*\.(forwarding|rp_filter|route_localnet|accept_local|src_valid_mark))$`)

func (h *Host) runSysctl(args []string) error {
	if args = slices.DeleteFunc(slices.Clone(args), func(a string) bool { return a == "-w" }); len(args) == 0 {
		return errors.New("expected NAME=VALUE")
	}
	for _, assignment := range args {
		name, text, _ := strings.Cut(assignment, "=")
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil || !modelledSetting.MatchString(name) {
			return fmt.Errorf("%q does not set a modelled setting to a number", assignment)
		}
		// A change of the main switch is copied to every link.
		if main := forwardingSettings("all"); slices.Contains(main, name) && h.number(1, main[1:]...) != value {
			for other := range h.settings {
				if slices.Contains(main, other) || strings.HasPrefix(other, "net.ipv4.conf.") && strings.HasSuffix(other, ".forwarding") {
					h.set(other, value)
				}
			}
		}
		h.set(name, value)
	}
	return nil
}

func (h *Host) set(name string, value int64) {
	h.settings[name] = Setting{Name: name, Value: value, Text: fmt.Sprintf("%s = %d", name, value)}
}

// FeatureSetting returns the name under which Setting has a link's offload feature.
func FeatureSetting(link, feature string) string {
	return "ethtool." + strings.ReplaceAll(link, ".", "/") + "." + feature
}

func (h *Host) runEthtool(args []string) error {
	if len(args) != 4 || args[0] != "-K" || h.byName[args[1]] == nil || args[3] != "on" && args[3] != "off" {
		return errors.New("only \"-K LINK FEATURE on|off\", for a link of the node, can be simulated")
	}
	h.set(FeatureSetting(args[1], args[2]), map[string]int64{"on": 1}[args[3]])
	return nil
}

func (h *Host) runConntrack(args []string) error {
	usage := errors.New("only \"-D -p PROTOCOL --orig-dst ADDRESS --reply-src ADDRESS\" can be simulated")
	if len(args) != 7 || !slices.Equal([]string{args[0], args[1], args[3], args[5]}, []string{"-D", "-p", "--orig-dst", "--reply-src"}) {
		return usage
	}
	protocol, known := packet.ParseProtocol(args[2])
	dialled, errDialled := netip.ParseAddr(args[4])
	answering, errAnswering := netip.ParseAddr(args[6])
	if !known || errDialled != nil || errAnswering != nil {
		return usage
	}
	h.flows = slices.DeleteFunc(slices.Clone(h.flows), func(f TrackedFlow) bool {
		return f.Original.Protocol == protocol && f.Original.Dst.Addr() == dialled && f.Reply.Src.Addr() == answering
	})
	return nil
}
