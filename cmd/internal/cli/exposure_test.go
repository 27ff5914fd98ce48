package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// enterUFW makes ufw/ in a new working folder: a recording whose ufw has not opened the node ports.
func enterUFW(t *testing.T) {
	files, err := unpackRecording("../../../testdata/recorded/ufw-healthy.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	nodePorts := regexp.MustCompile(`(?m)^-A ufw-user-input .*30000:32767.*\n`)
	for name, text := range files {
		path := filepath.Join("ufw", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nodePorts.ReplaceAll(text, nil), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func unpackRecording(path string) (files map[string][]byte, err error) {
	packed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	files = map[string][]byte{}
	for entries := tar.NewReader(unzipped); err == nil; {
		var header *tar.Header
		header, err = entries.Next()
		if err == nil && header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(entries)
		}
	}
	if errors.Is(err, io.EOF) {
		return files, nil
	}
	return nil, err
}

func TestExposureSamplesAreReal(t *testing.T) {
	page, err := filepath.Abs("../../../docs/exposure.md")
	if err != nil {
		t.Fatal(err)
	}
	enterUFW(t)
	checkSamples(t, page)
}

func TestExposureAnswersFirst(t *testing.T) {
	enterUFW(t)
	for _, tc := range []struct {
		args, starts string
		status       int
	}{
		{"-f ufw", "◐ 3 ports are open to clients outside, and 1 of them looks closed.", 0},
		{"-f ufw -o markdown", "**◐ 3 ports are open to clients outside, and 1 of them looks closed.**", 0},
		{"-f ufw --from 192.0.2.9 --allow 6443,8472/udp", "✗ 1 port is open to 192.0.2.9 and not allowed: 32610/tcp.", 1},
		{"-f ufw --allow 6443,8472 --allow 32610", "✓ Only allowed ports are open to clients outside.", 0},
		{"-f ufw/cluster.json --allow none", "? Not everything could be decided: no port is known to be open", 3},
		{"-f ufw --allow ssh", `error: --allow "ssh": expected a port`, 2},
		{"-f ufw --allow=", "error: --allow names no port", 2},
	} {
		stdout, stderr, status := run(t.Context(), nil, strings.Fields("exposure "+tc.args)...)
		if !strings.HasPrefix(stdout+stderr, tc.starts) || status != tc.status {
			t.Errorf("%s: exit %d, want %d and %q:\n%s%s", tc.args, status, tc.status, tc.starts, stdout, stderr)
		}
	}
}

func TestExposureAsData(t *testing.T) {
	schema := compileSchema(t, "")
	enterUFW(t)
	stdout, _, _ := run(t.Context(), nil, "exposure", "-f", "ufw", "-o", "json")
	result, err := jsonschema.UnmarshalJSON(strings.NewReader(stdout))
	if err == nil {
		err = schema.Validate(result)
	}
	if err != nil || !strings.Contains(stdout, `"despite": "ufw"`) || !strings.Contains(stdout, `"close": {`) {
		t.Errorf("%v:\n%s", err, stdout)
	}

	type counts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	for args, want := range map[string]counts{
		"-f ufw":              {Tests: 4},
		"-f ufw --allow 6443": {Tests: 4, Failures: 3},
		"-f ufw/cluster.json": {Tests: 2, Errors: 2},
	} {
		stdout, _, _ := run(t.Context(), nil, strings.Fields("exposure -o junit "+args)...)
		var got counts
		if err := xml.Unmarshal([]byte(stdout), &got); err != nil || got != want {
			t.Errorf("%s: %+v, want %+v: %v", args, got, want, err)
		}
	}
}
