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
)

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

// isKustomization reports whether a file is kustomize's. Its name alone does not tell, because Flux's
// objects of kind Kustomization are often saved under the same name.
func isKustomization(file string) bool {
	if !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file)) {
		return false
	}
	var kind metav1.TypeMeta
	data, err := os.ReadFile(file)
	return err == nil && yaml.Unmarshal(data, &kind) == nil && (kind.APIVersion == "" || strings.HasPrefix(kind.APIVersion, "kustomize.config.k8s.io/"))
}
