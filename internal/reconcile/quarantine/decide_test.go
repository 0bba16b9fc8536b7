package quarantine

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
)

func TestNext(t *testing.T) {
	now := time.Now()
	held := func(digest string, labelled bool, quarantines int32) v1alpha1.Suspect {
		return v1alpha1.Suspect{
			Object: &v1alpha1.ObjectName{}, State: v1alpha1.Quarantined, Reason: v1alpha1.ReasonCrashes,
			Since: metav1.NewTime(now), Digest: digest, Labelled: labelled, Quarantines: quarantines,
		}
	}
	bare, labelled := sighting{exists: true, digest: "a"}, sighting{exists: true, hasLabel: true, digest: "a"}
	for name, c := range map[string]struct {
		suspect                  v1alpha1.Suspect
		seen                     sighting
		held, labelled, addLabel bool
	}{
		"the digest comes first":       {held("", false, 1), bare, true, false, false},
		"then the label":               {held("a", false, 1), bare, true, false, true},
		"whose record was lost":        {held("a", false, 1), labelled, true, true, false},
		"at rest":                      {held("a", true, 1), labelled, true, true, false},
		"edited":                       {held("b", true, 1), labelled, false, false, false},
		"edited again too soon":        {held("b", true, 2), labelled, true, true, false},
		"unlabelled":                   {held("a", true, 1), bare, false, false, false},
		"unlabelled again too soon":    {held("a", true, 2), bare, true, true, false},
		"gone":                         {held("a", true, 5), sighting{}, false, false, false},
		"its deletion crashes as well": {held("a", false, 2), sighting{true, false, true, "a"}, true, false, false},
	} {
		if got, addLabel := next(c.suspect, c.seen, now); got.IsHeld() != c.held || got.Labelled != c.labelled ||
			addLabel != c.addLabel {
			t.Errorf("%s: got %+v and %t", name, got, addLabel)
		}
	}
}

func TestOnlyAUsersEditChangesTheDigest(t *testing.T) {
	object := func(label, annotation, spec, status string) string {
		return digestOf(&stamp.Object{
			ObjectMeta: metav1.ObjectMeta{
				Labels: map[string]string{v1alpha1.DrainLabel("r"): label}, Annotations: map[string]string{"a": annotation},
			},
			Body: map[string]any{"spec": spec, "status": status, "metadata": label},
		})
	}
	base := object("", "", "", "")
	if object("x", "", "", "x") != base || object("", "x", "", "") == base || object("", "", "x", "") == base {
		t.Error("the digest must follow the spec and annotations, and neither the status nor the stamps")
	}
}
