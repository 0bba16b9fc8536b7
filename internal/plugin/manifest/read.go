// Package manifest reads Rings and other objects from files, and stands in for the API server and
// its discovery where there is no cluster.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/signet-k8s/signet/internal/text"
)

// Reader reads what kubectl's -f and -k take, apart from URLs.
type Reader struct {
	Stdin io.Reader
	// Recursive descends into the folders within a folder.
	Recursive bool
	// Kustomize is the one folder that is built with kustomize, wherever it is among the paths.
	Kustomize string

	// piped keeps standard input, so that "-" can be given for both the Ring and the objects.
	piped []byte
	// unbuilt are the kustomization files that were found but not built.
	unbuilt []string
}

// Read returns the objects in files, folders and "-". It replaces each List with its items.
func (r *Reader) Read(paths []string) ([]Document, error) {
	var documents []Document
	for _, path := range paths {
		found, err := r.readPath(path)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func (r *Reader) readPath(path string) (_ []Document, err error) {
	if path == "-" {
		if r.piped == nil {
			if r.piped, err = io.ReadAll(r.Stdin); err != nil {
				return nil, fmt.Errorf("standard input: %w", err)
			}
		}
		return parse("standard input", r.piped)
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, fmt.Errorf("%s is a URL: download it, or pipe it in and give - as the file", path)
	}
	kustomized, _ := os.Stat(r.Kustomize) // If this fails, SameFile below is false.
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the path %q does not exist", path)
	case err != nil:
		return nil, err
	case os.SameFile(info, kustomized):
		return build(path)
	case info.IsDir():
		return r.readFolder(path)
	default:
		return r.readFile(path)
	}
}

func (r *Reader) readFolder(path string) ([]Document, error) {
	// Without the separator, a link to a folder would be taken for a file.
	files, err := resource.ExpandPathsToFileVisitors(nil, path+string(filepath.Separator), r.Recursive, resource.FileExtensions, nil)
	if err != nil {
		return nil, err
	}
	r.noteKustomizationIn(path)
	if len(files) == 0 {
		return nil, fmt.Errorf("the folder %q has no .yaml, .yml or .json file; -R looks in the folders within it", path)
	}
	var documents []Document
	for _, visitor := range files {
		file := visitor.(*resource.FileVisitor).Path
		r.noteKustomizationIn(filepath.Dir(file))
		found, err := r.readFile(file)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func (r *Reader) readFile(path string) ([]Document, error) {
	if r.noteKustomization(path) {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func (r *Reader) noteKustomizationIn(folder string) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		r.noteKustomization(filepath.Join(folder, name))
	}
}

// noteKustomization reports whether a file is a kustomization, and if so keeps its name for Warnings.
func (r *Reader) noteKustomization(file string) bool {
	if file = filepath.Clean(file); !slices.Contains(r.unbuilt, file) && isKustomization(file) {
		r.unbuilt = append(r.unbuilt, file)
	}
	return slices.Contains(r.unbuilt, file)
}

// Warnings say where what was read may differ from what would be applied.
func (r *Reader) Warnings() []string {
	if len(r.unbuilt) == 0 {
		return nil
	}
	return []string{"Kustomize was not run for " + text.Enumerate(r.unbuilt, 3) +
		", so names, namespaces and labels may not be those that get applied. To run it, give the folder with -k."}
}
