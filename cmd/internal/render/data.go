package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

func writeJSON[R any](w io.Writer, r *R, _ Options) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	// encoding/json lets DEL, C1 controls and bidi overrides through. They can
	// only be inside strings, where \u means the same.
	var out bytes.Buffer
	out.Grow(encoded.Len())
	for _, c := range encoded.String() {
		if c == '\n' || !unsafeToShow(c) {
			out.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func writeYAML[R any](w io.Writer, r *R, _ Options) error {
	encoded, err := yaml.Marshal(r)
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}
