package collect

import (
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

// A bundle must keep every field by which a platform is recognised. TestMaskKeepsTheFindings does the same with masking.
func TestCollectingKeepsTheFindingsOfEveryPlatform(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/platforms/*.tar.gz")
	if len(paths) == 0 {
		t.Fatal("there are no platforms")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			input := diag.Input{Path: path}
			b, err := Saved(t.Context(), Options{}, input)
			if err != nil {
				t.Fatal(err)
			}
			defer b.Close()
			before, after := check(t, input), check(t, b.Input())
			if diff := cmp.Diff(outline(before), outline(after)) + cmp.Diff(before.Platform, after.Platform); diff != "" {
				t.Error(diff)
			}
		})
	}
}
