package objects

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Manifest is one object of any kind, as it is given to kubectl.
type Manifest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Source            packet.Source `json:"-"`

	data []byte
}

// String names the object, as in "Service shop/web".
func (m *Manifest) String() string { return m.Kind + " " + m.Namespace + "/" + m.Name }

// ParseManifests reads a file of YAML documents or JSON, each an object or a list. Like
// kubectl, and unlike ReadYAML, it refuses all of a file that has a fault.
func ParseManifests(file string, text []byte) (manifests []*Manifest, err error) {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for line := 1; ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return manifests, nil
		}
		var found []*Manifest
		if err == nil {
			found, err = readDocument(packet.Source{File: file, Line: line}, document)
		} else {
			err = packet.Problem{Source: packet.Source{File: file, Line: line}, Cause: err.Error()}
		}
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, found...)
		const separatorLines = 1
		line += bytes.Count(document, []byte("\n")) + separatorLines
	}
}

func readDocument(at packet.Source, document []byte) ([]*Manifest, error) {
	data, err := yaml.YAMLToJSON(document)
	if err != nil {
		at.Line, err = yamlError(at.Line, err)
		return nil, packet.Problem{Source: at, Cause: err.Error()}
	}
	if string(data) == "null" { // only comments
		return nil, nil
	}
	var list struct{ Items []json.RawMessage }
	if json.Unmarshal(data, &list) != nil || list.Items == nil {
		list.Items = []json.RawMessage{data}
	}
	var manifests []*Manifest
	for _, item := range list.Items {
		m := &Manifest{Source: at, data: item}
		if err := json.Unmarshal(item, m); err != nil {
			return nil, packet.Problem{Source: at, Cause: "this is no Kubernetes object: " + err.Error()}
		}
		if m.APIVersion == "" || m.Kind == "" {
			return nil, packet.Problem{Source: at, Cause: "an object needs apiVersion and kind"}
		}
		manifests = append(manifests, m)
	}
	return manifests, nil
}

// podLabels returns the labels of the pods that a manifest would bring, or nil.
func (m *Manifest) podLabels() map[string]string {
	if m.Kind == "Pod" {
		return m.Labels
	}
	var workload Workload
	if json.Unmarshal(m.data, &workload) != nil {
		return nil
	}
	return workload.Spec.Template.Labels
}
