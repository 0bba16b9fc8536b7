package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAKustomizationIsBuiltOrWarnedOf(t *testing.T) {
	dir := t.TempDir()
	const web = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"
	files := fstest.MapFS{}
	for name, content := range map[string]string{
		"app/base/web.yaml":           web,
		"app/base/Kustomization":      "resources: [web.yaml]",
		"app/prod/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamePrefix: eu-\nresources: [../base]",
		"flux/kustomization.yaml":     "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps}",
		"broken/kustomization.yml":    "resources: [absent.yaml]",
	} {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	if err := os.Symlink("flux", "link"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ path, kustomize, names, warning, err string }{
		{path: "app/prod", kustomize: "./app/prod/", names: "eu-web"},
		{path: "app/base", names: "web", warning: filepath.Join("app", "base", "Kustomization")},
		{path: "app", names: "web", warning: filepath.Join("app", "prod", "kustomization.yaml")},
		{path: "app/prod/kustomization.yaml", warning: "give the folder with -k"},
		{path: "app/base/web.yaml", names: "web"},
		{path: "flux", names: "apps"},
		{path: "link", names: "apps"},
		{path: "broken", kustomize: "broken", err: "absent.yaml"},
		{path: "app", kustomize: "app", err: "building app with kustomize: unable to find one of"},
	} {
		reader := Reader{Recursive: true, Kustomize: c.kustomize}
		documents, err := reader.Read([]string{c.path})
		if (err != nil) != (c.err != "") || (err != nil && !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%+v: got the error %v", c, err)
		}
		var names []string
		for _, doc := range documents {
			names = append(names, doc.GetName())
		}
		warnings := strings.Join(reader.Warnings(), "\n")
		if strings.Join(names, " ") != c.names || !strings.Contains(warnings, c.warning) || (warnings == "") != (c.warning == "") {
			t.Errorf("%+v: got %v and the warnings %q", c, names, warnings)
		}
	}
}
