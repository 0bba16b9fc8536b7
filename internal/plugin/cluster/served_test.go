package cluster

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/table"
)

func TestAnswersAreOverdueByTheTablesAgeOrTheServersVerdict(t *testing.T) {
	written := metav1.Now()
	ring := &v1alpha1.Ring{}
	ring.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status", Time: &written}}
	if answersOverdue(ring, written.Add(time.Second)) {
		t.Error("a new table's answers are overdue")
	}
	if !answersOverdue(ring, written.Add(table.Patience)) {
		t.Error("an old table's answers are not overdue")
	}
	ringstatus.SetCondition(ring, v1alpha1.ConditionAssigned, false, v1alpha1.ReasonNotServed, "")
	if !answersOverdue(ring, written.Time) {
		t.Error("the server's verdict does not count")
	}
}
