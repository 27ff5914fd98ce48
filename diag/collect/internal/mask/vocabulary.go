package mask

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

var (
	// readersWords are the words that our readers' source code spells out. TestVocabulary writes the file.
	//go:embed readers.txt
	readersWords string
	// toolsWords are further words that the tools and Kubernetes print.
	//go:embed tools.txt
	toolsWords string
)

// vocabulary has, in lower case, the words that say nothing of a cluster's owner.
var vocabulary = sync.OnceValue(func() map[string]bool {
	known := map[string]bool{}
	lines := slices.Concat(strings.Split(readersWords, "\n"), strings.Split(toolsWords, "\n"), platform.Words())
	for _, line := range lines {
		if strings.HasPrefix(line, "# ") {
			continue
		}
		for _, word := range anyWord.FindAllString(line, -1) {
			known[toLower(word)] = true
		}
	}
	return known
})

var sortedVocabulary = sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(vocabulary())) })

func startsKnownWord(start string) bool {
	words := sortedVocabulary()
	next, _ := slices.BinarySearch(words, start)
	return next < len(words) && strings.HasPrefix(words[next], start)
}
