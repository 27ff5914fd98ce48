package mask

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file hides the names that the vocabulary would let through, such as node1, api-server and redis.

// ownNames are what the input calls its nodes, pods, Services and namespaces, as far as that is spelled with known words.
type ownNames struct {
	// numbered are the words such as node1. No reader looks for one.
	numbered map[string]bool
	// byFirstWord has the other names.
	byFirstWord map[string][]string
	// keywords are those of them that are one word of the vocabulary, and so may be syntax too.
	keywords []string
	// all has every name, whatever its spelling.
	all map[string]bool
}

var numberedWord = regexp.MustCompile(`^[a-z]{2,}\d{1,3}$`)

// LearnName notes the name of a node, pod, Service or namespace. All names must be learnt before the first line.
func (m *Masker) LearnName(name string) {
	name, _, _ = strings.Cut(toLower(name), ".") // a host also goes by its first label
	if name == "" || m.own.all[name] {
		return
	}
	m.own.all[name] = true
	words := anyWord.FindAllString(name, -1)
	for _, word := range words {
		if numberedWord.MatchString(word) && !vocabulary()[word] && platform.UsualLink(word).Prefix == "" {
			m.own.numbered[word] = true
		}
	}
	if !allHarmless(name) || numberedWord.MatchString(name) || !slices.ContainsFunc(words, isTelling) || isRecognised(name) {
		return
	}
	m.own.byFirstWord[words[0]] = append(m.own.byFirstWord[words[0]], name)
	if vocabulary()[name] {
		m.own.keywords = append(m.own.keywords, name)
	}
}

// isTelling leaves out numbers and single letters.
func isTelling(word string) bool { return len(strings.Trim(word, decimalDigits)) > 1 }

// recognised are the names that the analysis goes by.
var recognised = sync.OnceValue(func() []string {
	return append(platform.Words(), "default", "kube-system", "kubernetes", "kube-dns",
		corev1.AnnotationLoadBalancerSourceRangesKey, discoveryv1.LabelServiceName)
})

// namedByAddress matches a host's name such as ip-10-0-1-5.
var namedByAddress = regexp.MustCompile(`^(?:ip|ec2)(?:-\d+){4}$`)

// isRecognised reports whether replacing a name would hide something that the analysis goes by.
func isRecognised(name string) bool {
	return namedByAddress.MatchString(name) || slices.ContainsFunc(recognised(), func(known string) bool {
		matched, _ := path.Match(known, name)
		return matched || len(placesOf(known, name)) > 0 || len(placesOf(name, strings.Trim(known, "-"))) > 0
	})
}

// placesOf returns where a text has a name, other than within a longer word.
func placesOf(text, name string) (starts []int) {
	for from := 0; name != ""; {
		i := strings.Index(text[from:], name)
		if i < 0 {
			break
		}
		start := from + i
		startsWord := start == 0 || !isWordByte(text[start-1])
		if startsWord && startsWithName(text[start:], name) {
			starts = append(starts, start)
		}
		from = start + len(name)
	}
	return starts
}

func startsWithName(text, name string) bool {
	rest, found := strings.CutPrefix(text, name)
	return found && (rest == "" || !isWordByte(rest[0]))
}

// learnKeywords gives up the names that a line also has where syntax may stand. To
// replace those only in some places would make two things of one.
func (m *Masker) learnKeywords(line string) {
	m.own.keywords = slices.DeleteFunc(m.own.keywords, func(keyword string) bool {
		mayBeSyntax := func(start int) bool { return !m.isPlaceOfName(line[:start], line[start+len(keyword):]) }
		if !slices.ContainsFunc(placesOf(line, keyword), mayBeSyntax) {
			return false
		}
		m.own.byFirstWord[keyword] = slices.DeleteFunc(m.own.byFirstWord[keyword], func(name string) bool { return name == keyword })
		return true
	})
}

var (
	// beforeName matches a field of JSON that holds a name, and the folder of a node's files.
	beforeName = regexp.MustCompile(`(?:["/.-](?:name|namespace|nodeName|hostname|address|instance|app|run)": ?"[a-z\d-]*|\bnodes/)$`)
	// namespaceBefore and nameAfter match the other half of NAMESPACE/NAME. nft's chains have a hash before it.
	namespaceBefore = regexp.MustCompile(`([a-z\d][a-z\d-]*)/$`)
	nameAfter       = regexp.MustCompile(`^/([a-z\d-]+)`)
)

// maxContext is enough for a key and the start of a name.
const maxContext = 100

func (m *Masker) isPlaceOfName(before, after string) bool {
	before = before[max(0, len(before)-maxContext):]
	if found := namespaceBefore.FindStringSubmatch(before); found != nil {
		for rest, more := found[1], true; more; _, rest, more = strings.Cut(rest, "-") {
			if m.own.all[rest] {
				return true
			}
		}
	}
	if found := nameAfter.FindStringSubmatch(after); found != nil && m.own.all[found[1]] {
		return true
	}
	return beforeName.MatchString(before)
}

// lengthOfName measures the longest own name that starts a text with this word. It is 0 if there is none.
func (m *Masker) lengthOfName(word, text string) (length int) {
	for _, name := range m.own.byFirstWord[word] {
		if startsWithName(text, name) {
			length = max(length, len(name))
		}
	}
	return length
}

// wordOfName replaces a harmless word, but for the number at its end.
func (m *Masker) wordOfName(lower string) string {
	if !isTelling(lower) {
		return lower
	}
	stem := strings.TrimRight(lower, decimalDigits)
	return m.pseudonym(strings.Clone(stem)) + lower[len(stem):]
}
