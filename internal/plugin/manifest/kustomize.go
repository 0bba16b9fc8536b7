package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"

	"github.com/signet-k8s/signet/internal/plugin/text"
)

func (r *Reader) builds(path os.FileInfo) bool {
	folder, err := os.Stat(r.Kustomize)
	return err == nil && os.SameFile(path, folder)
}

// build returns what kubectl apply -k would apply.
func build(folder string) ([]Document, error) {
	infos, err := newBuilder().FilenameParam(false, &resource.FilenameOptions{Kustomize: folder}).Do().Infos()
	if err != nil {
		return nil, fmt.Errorf("building %s with kustomize: %w", folder, err)
	}
	documents := make([]Document, len(infos))
	for i, info := range infos {
		documents[i] = newDocument(info)
		documents[i].Source = fmt.Sprintf("%s, %s/%s", folder, documents[i].GetKind(), info.Name)
	}
	return documents, nil
}

func (r *Reader) noteKustomizationIn(folder string) {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		r.noteKustomization(filepath.Join(folder, name))
	}
}

// noteKustomization reports whether a file is a kustomization, and keeps its name for Warnings. The
// file's name alone does not tell: Flux's objects of kind Kustomization are often saved under it.
func (r *Reader) noteKustomization(file string) bool {
	if !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file)) {
		return false
	}
	if file = filepath.Clean(file); slices.Contains(r.unbuilt, file) {
		return true
	}
	var kind metav1.TypeMeta
	data, err := os.ReadFile(file)
	if err != nil || yaml.Unmarshal(data, &kind) != nil || (kind.APIVersion != "" && !strings.HasPrefix(kind.APIVersion, "kustomize.config.k8s.io/")) {
		return false
	}
	r.unbuilt = append(r.unbuilt, file)
	return true
}

// Warnings say where what was read may differ from what would be applied.
func (r *Reader) Warnings() []string {
	if len(r.unbuilt) == 0 {
		return nil
	}
	return []string{"Kustomize was not run for " + text.Enumerate(r.unbuilt, 3) +
		", so names, namespaces and labels may not be those that get applied. To run it, give the folder with -k."}
}
