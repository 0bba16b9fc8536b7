package manifest

import "testing"

func TestATypedListWithinAList(t *testing.T) {
	documents, err := parse("file", []byte(`
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: a}}
- {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: b}}]}`))
	if err != nil || len(documents) != 2 || documents[1].GetKind()+"/"+documents[1].GetName() != "ConfigMap/b" {
		t.Errorf("got %v, %v", documents, err)
	}
}
