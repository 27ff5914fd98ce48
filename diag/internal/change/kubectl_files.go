package change

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// eachManifest visits the objects in a command's files and folders, and notes those of other kinds.
func (r *kubectlRun) eachManifest(k *kubectlCommand, visit func(*objects.Manifest) error) error {
	for _, root := range k.files {
		manifests, err := readManifests(root, k.recursive)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			if k.namespace != "" && m.Namespace != "" && m.Namespace != k.namespace {
				cause := fmt.Sprintf("%s is not in the namespace %q, which the command names", m, k.namespace)
				return packet.Problem{Source: m.Source, Cause: cause}
			}
			if !m.IsEditable() {
				r.notApplied = append(r.notApplied, m.Kind+" "+m.Name)
			}
			m.Namespace = cmp.Or(m.Namespace, k.namespaceOrDefault())
			if err := visit(m); err != nil {
				return err
			}
		}
	}
	return nil
}

// readManifests reads a file, or the files of a folder that kubectl would read.
func readManifests(root string, recursive bool) (all []*objects.Manifest, err error) {
	files, err := manifestFiles(root, recursive)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		manifests, err := objects.ParseManifests(file, text)
		if err != nil {
			return nil, err
		}
		all = append(all, manifests...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no objects", root)
	}
	return all, nil
}

func manifestFiles(root string, recursive bool) (files []string, err error) {
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() {
		return []string{root}, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && name != "." && !recursive:
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			files = append(files, filepath.Join(root, name))
		}
		return nil
	})
	return files, err
}
