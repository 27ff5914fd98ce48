// Package mask replaces public addresses and names in saved state, so that it
// can be shown to strangers and still gives the same findings.
package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

// Masker gives equal things equal replacements. It is not safe for concurrent use.
type Masker struct {
	key []byte
	// names tells, for each name to replace, whether a node's dumps may have it.
	names     map[string]bool
	addresses map[netip.Addr]netip.Addr
}

// New returns a Masker whose replacements only the key can retrace. Names are
// replaced everywhere; labels, only in objects and prose.
func New(key []byte, names, labels []string) *Masker {
	m := &Masker{key: key, names: map[string]bool{}, addresses: map[netip.Addr]netip.Addr{}}
	for inDumps, list := range map[bool][]string{true: names, false: labels} {
		for _, name := range token.FindAllString(strings.Join(list, " "), -1) {
			if strings.Trim(name, "0123456789.") != "" {
				m.names[name] = m.names[name] || inDumps
			}
		}
	}
	return m
}

func (m *Masker) secret(text string) []byte {
	mac := hmac.New(sha256.New, m.key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// common are the words that tell nothing of a cluster's owner, and that the
// analysis or a reader goes by.
const common = ` default kube kubernetes k8s io system public lease proxy dns coredns apiserver etcd scheduler controller manager
	node nodes control plane master worker calico canal rke2 k3s flannel ds cilium anetd router weave net antrea agent kindnet aws
	ovnkube ovn ovs cni svclb metallb speaker ingress nginx traefik haproxy contour envoy istio kong gateway operator
	minikube kind docker desktop linux windows virtual kubelet fargate gce azure apps v1 true false
	tcp udp sctp http https has no local endpoints external cluster ip service services firewall health check port `

var (
	isCommon = func() map[string]bool {
		words := map[string]bool{}
		for word := range strings.FieldsSeq(common) {
			words[word] = true
		}
		return words
	}()
	token = regexp.MustCompile(`[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?`)
	word  = regexp.MustCompile(`[a-zA-Z0-9]+`)
)

// pseudonym replaces a name word by word, so that kube-proxy-x7k2p is still a
// pod of kube-proxy. A short number at its end is kept, as in worker-1.
func (m *Masker) pseudonym(name string) string {
	stem := strings.TrimRight(name, "0123456789")
	if len(name)-len(stem) > 2 || !strings.HasSuffix(stem, "-") {
		stem = name
	}
	return word.ReplaceAllStringFunc(stem, func(word string) string {
		if isCommon[word] {
			return word
		}
		letters := m.secret("word " + word)[:7]
		for i, b := range letters {
			letters[i] = 'a' + b%26
		}
		return string(letters)
	}) + name[len(stem):]
}

// Words masks text in which any word may be a name: prose, a path, a value.
func (m *Masker) Words(text string) string {
	text = serverName.ReplaceAllStringFunc(text, func(url string) string {
		scheme, host, _ := strings.Cut(url, "//")
		if _, known := m.names[host]; known {
			return url
		}
		return scheme + "//" + m.pseudonym(host)
	})
	return m.addressesIn(token.ReplaceAllStringFunc(text, func(name string) string {
		if _, known := m.names[name]; known {
			return m.pseudonym(name)
		} else if stem, extension, _ := strings.Cut(name, "."); m.names[stem] {
			return m.pseudonym(stem) + "." + extension
		}
		return name
	}))
}

var (
	serverName = regexp.MustCompile(`https?://[a-zA-Z][a-zA-Z0-9.-]*`)
	jsonField  = regexp.MustCompile(`("(?:apiVersion|kind|kernelVersion|command|file)":\s*)?"(?:[^"\\]|\\.)*"(:?)`)
	// freeText is where a dump has names: comments, and kube-proxy's nft chains.
	freeText = regexp.MustCompile(`(comment"?:? ?|-[A-Z0-9]{8}-)("(?:[^"\\]|\\.)*"|[^\s",-][^\s",]*)|/\* .*? \*/`)
)

// JSON masks the values of API objects, or of a manifest.
func (m *Masker) JSON(text string) string {
	return jsonField.ReplaceAllStringFunc(text, func(field string) string {
		if parts := jsonField.FindStringSubmatch(field); parts[1] != "" || parts[2] != "" {
			return field
		}
		return m.Words(field)
	})
}

// Dump masks a tool's output. A Service may be named like any of its keywords,
// so names are replaced only in free text.
func (m *Masker) Dump(text string) string {
	var masked strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "comment") || strings.Contains(line, "/") {
			line = freeText.ReplaceAllStringFunc(line, func(free string) string {
				lead := freeText.FindStringSubmatch(free)[1]
				return lead + m.comment(free[len(lead):])
			})
		}
		masked.WriteString(m.addressesIn(line))
	}
	return masked.String()
}

// comment also replaces what follows a namespace and a slash, since rules can
// outlive their Service.
func (m *Masker) comment(text string) string {
	var masked strings.Builder
	end, inNamespace := 0, false
	for _, at := range token.FindAllStringIndex(text, -1) {
		name := text[at[0]:at[1]]
		masked.WriteString(text[end:at[0]])
		if m.names[name] || inNamespace && text[end:at[0]] == "/" && strings.Trim(name, "0123456789.") != "" {
			masked.WriteString(m.pseudonym(name))
		} else {
			masked.WriteString(name)
		}
		end, inNamespace = at[1], m.names[name] && (at[0] == 0 || text[at[0]-1] != '/')
	}
	return masked.String() + text[end:]
}

// Paste masks text that may hold tools' output among prose, prompts and objects.
func (m *Masker) Paste(text string) string {
	pieces, _ := paste.Split(text)
	maskers := map[int]func(string) string{}
	for _, piece := range pieces {
		for i := range strings.Count(strings.TrimRight(piece.Text, "\n"), "\n") + 1 {
			switch isObjects := strings.Contains(piece.Text[:min(len(piece.Text), 1<<10)], `"apiVersion"`); {
			case piece.Kind == paste.JSON && isObjects:
				maskers[piece.Line+i] = m.JSON
			case piece.Kind == paste.YAML:
				maskers[piece.Line+i] = m.AfterColon
			case piece.Kind != paste.Table && piece.Kind != paste.Description:
				maskers[piece.Line+i] = m.Dump
			}
		}
	}
	var masked strings.Builder
	number := 0
	for line := range strings.Lines(text) {
		if number++; maskers[number] != nil {
			masked.WriteString(maskers[number](line))
		} else {
			masked.WriteString(m.Words(line))
		}
	}
	return masked.String()
}

// AfterColon masks lines of KEY: VALUE, and leaves their keys.
func (m *Masker) AfterColon(text string) string {
	var masked strings.Builder
	for line := range strings.Lines(text) {
		if key, value, found := strings.Cut(line, ": "); found {
			masked.WriteString(key + ": " + m.Words(value))
		} else if strings.HasSuffix(line, ":\n") {
			masked.WriteString(line)
		} else {
			masked.WriteString(m.Words(line))
		}
	}
	return masked.String()
}
