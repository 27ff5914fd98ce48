// Package bundle is the format in which a collection is saved: the manifest,
// and the folder or archive that holds it beside the dumps.
package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Version is the newest format that this build reads, and the one it writes.
// Added files and fields leave it alone; it goes up when a meaning changes.
const Version = 1

// The files that the collector writes itself. All others are the output of a tool.
const (
	ManifestFile = "manifest.json"
	ObjectsFile  = "cluster.json"
	// EarlierFile has the Services, endpoints and pods from before the nodes were read.
	EarlierFile = "cluster-before.json"
	// ErrorsFile, in a node's folder, names the files that could not be had.
	ErrorsFile = "errors.txt"
	// PodSocketsFile, in a node's folder, has the sockets of its pods, by their UIDs.
	PodSocketsFile = "pod-sockets.txt"
)

// NoAnswer is part of the error for a node that is down, hung or cut off.
const NoAnswer = "the node does not answer"

// ErrNewer is wrapped by the error for a format that this build does not know.
var ErrNewer = errors.New("upgrade kubectl-nodeport to read it")

// Manifest says how a bundle was made, and what it lacks.
type Manifest struct {
	FormatVersion int       `json:"bundleFormatVersion"`
	Tool          string    `json:"tool"`
	Started       time.Time `json:"started"`
	Finished      time.Time `json:"finished,omitzero"`
	// Partial says why the collection ended early.
	Partial string `json:"partial,omitempty"`
	Masked  bool   `json:"masked,omitempty"`
	Kinds   []Kind `json:"kinds,omitempty"`
	Nodes   []Node `json:"nodes,omitempty"`
}

// Kind is one kind of API object that was asked for.
type Kind struct {
	Kind string `json:"kind"`
	// Error is empty if every object of the kind is in the bundle.
	Error string `json:"error,omitempty"`
	// Namespace is listed whole, in spite of the error.
	Namespace string `json:"namespace,omitempty"`
}

// Node is the record of reading one node.
type Node struct {
	Name string `json:"name"`
	// Via is exec, pod, ssh or local.
	Via string `json:"via,omitempty"`
	// Error says why it was not read, or not to the end.
	Error string `json:"error,omitempty"`
	Ran   []Run  `json:"ran,omitempty"`
}

// Run is one command that was run.
type Run struct {
	File    string `json:"file,omitempty"`
	Command string `json:"command"`
	// In names the container or connection.
	In    string `json:"in"`
	Error string `json:"error,omitempty"`
}

// ParseManifest returns nil for another program's file of the same name.
func ParseManifest(data []byte) (*Manifest, error) {
	var head struct{ BundleFormatVersion int }
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return nil, fmt.Errorf("is not a valid manifest: %w", err)
	case head.BundleFormatVersion == 0:
		return nil, nil
	case head.BundleFormatVersion > Version:
		return nil, fmt.Errorf("the bundle has format version %d, and this build knows up to %d: %w",
			head.BundleFormatVersion, Version, ErrNewer)
	}
	var m Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("is not a valid manifest: %w", err)
	}
	return &m, nil
}

// Gap says in a sentence what is missing of a kind that has an Error.
func (k Kind) Gap() string {
	if k.Namespace != "" {
		return fmt.Sprintf("objects of kind %s could be listed only in namespace %s: %s", k.Kind, k.Namespace, k.Error)
	}
	return fmt.Sprintf("objects of kind %s could not be listed: %s", k.Kind, k.Error)
}
