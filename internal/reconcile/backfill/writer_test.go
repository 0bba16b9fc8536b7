package backfill

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestOnlyARefusedPatchOfMetadataAsksForTheRightToDelete(t *testing.T) {
	// Every patch is refused. An object with Signet's condition fails at the patch of its status.
	for conditionType, wantHint := range map[string]bool{v1alpha1.ReconciledCondition("r"): false, "Other": true} {
		s := newDrainFixture(t)
		s.obj.Resource.HasStatus, s.obj.Labels[s.rules.OwnerLabels[0]] = true, "owner"
		s.obj.OwnerReferences = []metav1.OwnerReference{{UID: "owner"}}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if request.Method == http.MethodGet {
				_, _ = w.Write(
					[]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"status":{"conditions":[{"type":"` +
						conditionType + `"}]}}`),
				)
				return
			}
			refusal := apierrors.NewForbidden(s.obj.Resource.GroupResource(), s.obj.Name, errors.New("no")).Status()
			refusal.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
			w.WriteHeader(http.StatusForbidden)
			_ = json.NewEncoder(w).Encode(refusal)
		}))
		t.Cleanup(server.Close)
		var err error
		s.worker.writer.objects, err = objects.NewClient(&rest.Config{Host: server.URL}, server.Client())
		if err != nil {
			t.Fatal(err)
		}
		err = s.worker.writer.write(t.Context(), s.obj, stamp.Goal{}, s.rules.Next(s.obj, stamp.Goal{}))
		if !apierrors.IsForbidden(err) || strings.Contains(err.Error(), "right to delete") != wantHint {
			t.Errorf("with condition %s: got %v", conditionType, err)
		}
	}
}
