// Package manifest reads Rings and other objects from files, and stands in for the API server and
// its discovery where there is no cluster.
package manifest

import (
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/cli-runtime/pkg/resource"
)

// Reader reads what kubectl apply takes with -f and -k, by the same library.
type Reader struct {
	// Recursive descends into the folders within a folder.
	Recursive bool
	// Kustomize is the one folder that is built with kustomize, wherever it is among the paths.
	Kustomize string
	// OnDocument, if set, is told where each document was read.
	OnDocument func(source string)

	// byPath keeps what was read, so that one pipe can hold both the Ring and the objects.
	byPath map[string][]Document
}

// Read returns the objects in files, folders, URLs and "-", which is os.Stdin. It replaces each List with its items.
func (r *Reader) Read(paths []string) ([]Document, error) {
	if r.byPath == nil {
		r.byPath = map[string][]Document{}
	}
	var documents []Document
	for _, path := range paths {
		if _, done := r.byPath[path]; !done {
			found, err := r.read(path)
			if err != nil {
				return nil, err
			}
			r.byPath[path] = found
		}
		documents = append(documents, r.byPath[path]...)
	}
	return documents, nil
}

func (r *Reader) read(path string) ([]Document, error) {
	options := resource.FilenameOptions{Filenames: []string{path}, Recursive: r.Recursive}
	if sameFile(path, r.Kustomize) {
		options = resource.FilenameOptions{Kustomize: path}
	}
	builder := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &options)
	result := builder.Do()
	if err := result.Err(); err != nil {
		return nil, err // No file has been opened, so this quotes none.
	}

	var documents []Document
	var refused error
	counts := map[string]int{} // How many documents have been read from each file.
	err := result.Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		counts[info.Source]++
		source := place(info.Source, counts[info.Source])
		if r.OnDocument != nil {
			r.OnDocument(source)
		}
		var found []Document
		found, refused = flatten(builder, info, source)
		documents = append(documents, found...)
		return refused
	})
	switch {
	case refused != nil:
		return nil, refused
	case err != nil && options.Kustomize != "":
		// Kustomize's errors quote patches and generators' literals, in too many forms to tell the safe ones.
		return nil, fmt.Errorf("building %s with kustomize failed. To see why, run kubectl kustomize %[1]s", path)
	case err != nil:
		return nil, redact(err, path, counts)
	}
	return documents, nil
}

// flatten returns the objects of one document. The builder's own Flatten runs the same visitor, but its errors do not
// name the file.
func flatten(builder *resource.Builder, document *resource.Info, source string) ([]Document, error) {
	var objects []Document
	visitor := resource.NewFlattenListVisitor(document, unstructuredscheme.NewUnstructuredObjectTyper(), builder.Mapper())
	err := visitor.Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		objects = append(objects, Document{Unstructured: *info.Object.(*unstructured.Unstructured), Source: source})
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: this list has an item that is another list, or has no kind", source)
	}
	for i := range objects {
		if len(objects) > 1 {
			objects[i].Source += fmt.Sprint(", item ", i+1)
		}
		if err := objects[i].checkType(); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// place names a document, by the builder's name for its file and its number among those that are not empty.
func place(file string, document int) string {
	if file == "STDIN" {
		file = "standard input"
	}
	return fmt.Sprint(file, ", document ", document)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
