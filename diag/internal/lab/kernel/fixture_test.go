package kernel

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFixtures(t *testing.T) {
	files, _ := filepath.Glob("../../../../testdata/kernel/*.txtar")
	if len(files) == 0 {
		t.Fatal("no fixtures")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			f, err := ParseFixture(data)
			if err != nil {
				t.Fatal(err)
			}
			s, err := new(Reader).Read(f.Dumps)
			if err != nil {
				t.Fatal(err)
			}
			// Giving up would otherwise pass every fixture.
			if p := s.Predict(f.Connection); !p.Allows(f.Real) || (p.Doubt != "") != f.Unknowable {
				t.Errorf("%s => %s\n%ssimulated: %s", f.Connection, f.Real, f.Rules, s.Explain(f.Connection))
			}
		})
	}
}
