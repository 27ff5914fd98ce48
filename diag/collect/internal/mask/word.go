package mask

import (
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

const (
	// maxNumber is the number of digits of a port.
	maxNumber = 5
	// maxSerial is how many digits stay at the end of a name, as in worker12.
	maxSerial = 3
	// maxLinkName is the kernel's limit.
	maxLinkName = 15
	// uniqueLength is the length from which two pseudonyms will not be equal by chance.
	uniqueLength = 14
)

// word returns a run of letters and digits as it is if it is harmless, and else its replacement.
func (m *Masker) word(word string) string {
	if len(word) == 1 && word[0] < 0x80 {
		return word
	}
	if masked, seen := m.words[word]; seen {
		return masked
	}
	word = strings.Clone(word) // the cache must not keep the whole line
	lower := toLower(word)
	if isHarmless(lower) && !m.own.numbered[lower] {
		return remember(m.words, word, word)
	}
	// Host names are compared without regard to case, and labels with it.
	masked := []byte(m.replace(lower))
	for i := range min(len(word), len(masked)) {
		if word[i] != lower[i] && !isDigit(masked[i]) {
			masked[i] &^= 0x20
		}
	}
	return remember(m.words, word, string(masked))
}

// toLower changes only ASCII, so that every byte keeps its place.
func toLower(word string) string {
	lower := []byte(word)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] |= 0x20
		}
	}
	return string(lower)
}

var (
	lettersOrDigits = regexp.MustCompile(`\d+|\D+`)
	hexNumber       = regexp.MustCompile(`^0x[0-9a-f]{1,8}$`)
	// options are how people put the options of iptables and ss into a file's name, as in iptables-nvL.txt.
	options = regexp.MustCompile(`^(?:[lnv]{2,3}|[lntup]{4,5})$`)
	// partOfAHash also fits the groups of an IPv6 address that its owner has partly hidden.
	partOfAHash = regexp.MustCompile(`^[0-9a-f]*(?:\d[a-f]+\d|[a-f]\d+[a-f])[0-9a-f]*$`)
)

// isHarmless accepts known words, small numbers, and a few of them joined, as in enp0s3 or 3h15m.
func isHarmless(lower string) bool {
	if vocabulary()[lower] || hexNumber.MatchString(lower) || options.MatchString(lower) {
		return true
	}
	parts := lettersOrDigits.FindAllString(lower, 7)
	if len(parts) > 6 || partOfAHash.MatchString(lower) {
		return false
	}
	for _, part := range parts {
		isSmallNumber := isDigit(part[0]) && len(part) <= maxNumber
		isOneLetter := len(part) == 1 && part[0] < 0x80
		if !isSmallNumber && !isOneLetter && !vocabulary()[part] {
			return false
		}
	}
	return true
}

// replace keeps those parts of a word by which it is matched or told from its neighbours.
func (m *Masker) replace(lower string) string {
	if m.own.numbered[lower] && isHarmless(lower) {
		return m.wordOfName(lower)
	}
	if start := m.matchedStart(lower); start != "" {
		return m.wildcard(start) + m.word(lower[len(start):])
	}
	stem := strings.TrimRight(lower, decimalDigits)
	hasSerial := stem != lower && len(lower)-len(stem) <= maxSerial && !strings.ContainsAny(stem, decimalDigits)
	if hasSerial {
		return m.word(stem) + lower[len(stem):]
	}
	return m.pseudonym(lower)
}

// podInCgroup is how a cgroup's name starts: "pod" and the first group of the pod's UID.
var podInCgroup = regexp.MustCompile(`^pod[0-9a-f]{8}$`)

// matchedStart returns the longest start of a word that a rule or the analysis goes by.
func (m *Masker) matchedStart(lower string) string {
	if podInCgroup.MatchString(lower) {
		return "pod"
	}
	if len(lower) > maxLinkName {
		return ""
	}
	usual := platform.UsualLink(lower).Prefix
	for length := len(lower) - 1; length > 0; length-- {
		if start := lower[:length]; m.wildcards[start] || start == usual {
			return start
		}
	}
	return ""
}

// wildcard masks the start of a name. If a known word starts so, it must stay to match that word.
func (m *Masker) wildcard(start string) string {
	if startsKnownWord(start) {
		return start
	}
	return m.word(start)
}

// learnWildcard is given the text on both sides of a + or *.
func (m *Masker) learnWildcard(before, after string) {
	if after != "" && !strings.ContainsRune(" \t\n\",", rune(after[0])) {
		return
	}
	start := len(before)
	for start > 0 && isWordByte(before[start-1]) {
		start--
	}
	if stem := strings.TrimRight(before[start:], decimalDigits); stem != "" && len(stem) < maxLinkName {
		m.wildcards[toLower(stem)] = true
	}
}

// pseudonym makes up a word of the same length, with digits in the same places,
// so that tables stay aligned and names stay valid.
func (m *Masker) pseudonym(lower string) string {
	if m.wildcards[lower] && startsKnownWord(lower) {
		return lower
	}
	random := rand.New(rand.NewChaCha8([32]byte(m.secret("word " + lower))))
	shape := lower
	for attempt := 1; ; attempt++ {
		if attempt%100 == 0 {
			shape += "x" // the words of this length are used up
		}
		made := makeWord(random, shape)
		owner, taken := m.owners[made]
		if owner == lower {
			return made
		}
		if taken || made == lower || isHarmless(made) || m.matchedStart(made) != "" {
			continue
		}
		if len(made) < uniqueLength {
			m.owners[made] = lower
		}
		return made
	}
}

// makeWord makes a word that can be pronounced, or, in place of a hash, one that
// still passes for a hash: Kubernetes' have no vowels, and others are hexadecimal.
func makeWord(random *rand.Rand, shape string) string {
	const consonants, vowels = "bcdfghjklmnpqrstvwz", "aeiou"
	letters := []string{consonants, vowels}
	switch {
	case consistsOf(shape, hexDigits) && strings.ContainsAny(shape, decimalDigits):
		letters = []string{"bcdf"}
	case !strings.ContainsAny(shape, vowels):
		letters = []string{consonants}
	}
	made := make([]byte, 0, len(shape))
	for i := range len(shape) {
		if isDigit(shape[i]) {
			made = strconv.AppendInt(made, 2+random.Int64N(8), 10)
			continue
		}
		alphabet := letters[i%len(letters)]
		made = append(made, alphabet[random.IntN(len(alphabet))])
	}
	return string(made)
}
