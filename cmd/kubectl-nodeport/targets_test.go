//go:build release

package main

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"sigs.k8s.io/yaml"
)

// TestEveryTargetTypeChecks covers one released target for each system and word
// size. It works from source, which is many times cheaper than a build.
func TestEveryTargetTypeChecks(t *testing.T) {
	var config struct{ Builds []struct{ Targets []string } }
	text, err := os.ReadFile("../../.goreleaser.yaml")
	if err != nil || yaml.Unmarshal(text, &config) != nil || len(config.Builds) != 1 || len(config.Builds[0].Targets) == 0 {
		t.Fatal(".goreleaser.yaml lists no targets: ", err)
	}
	covered := map[[2]any]bool{}
	for _, target := range config.Builds[0].Targets {
		words := strings.Split(target, "_")
		kind := [2]any{words[0], strings.HasSuffix(words[1], "64")}
		if covered[kind] {
			continue
		}
		covered[kind] = true
		t.Run(target, func(t *testing.T) {
			loaded, err := packages.Load(&packages.Config{
				Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo,
				Env:  append(os.Environ(), "GOOS="+words[0], "GOARCH="+words[1], "CGO_ENABLED=0"),
			}, ".")
			if err != nil || len(loaded) != 1 || packages.PrintErrors(loaded) > 0 {
				t.Error("it does not compile: ", err)
			}
		})
	}
}
