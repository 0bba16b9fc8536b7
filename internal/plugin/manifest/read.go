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

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Document is one object from a file.
type Document struct {
	unstructured.Unstructured
	// Source says where it was read, for messages.
	Source string

	// repeated is the path of a key that its part of the file has twice.
	repeated string
}

// Reader reads what kubectl's -f takes, apart from URLs.
type Reader struct {
	Stdin io.Reader
	// Recursive descends into the folders within a folder.
	Recursive bool

	// piped keeps standard input, so that "-" can be given for both the Ring and the objects.
	piped []byte
}

// Read returns the objects in files, folders and "-", with Lists taken apart.
func (r *Reader) Read(paths []string) ([]Document, error) {
	var documents []Document
	for _, path := range paths {
		files, err := r.expand(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			name, data, err := r.load(file)
			if err != nil {
				return nil, err
			}
			found, err := parse(name, data)
			if err != nil {
				return nil, err
			}
			documents = append(documents, found...)
		}
	}
	return documents, nil
}

func (r *Reader) expand(path string) (files []string, err error) {
	if path == "-" {
		return []string{path}, nil
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, fmt.Errorf("%s is a URL: download it, or pipe it in and give - as the file", path)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the path %q does not exist", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && name != "." && !r.Recursive:
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %q has no .yaml, .yml or .json file; -R looks in the folders within it", path)
	}
	return files, err
}

func (r *Reader) load(file string) (name string, data []byte, err error) {
	if file != "-" {
		data, err = os.ReadFile(file)
		return file, data, err
	}
	if r.piped == nil {
		r.piped, err = io.ReadAll(r.Stdin)
	}
	return "standard input", r.piped, err
}
