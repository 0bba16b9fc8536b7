package builtin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/signet-k8s/signet/internal/stamp"
)

func TestTheCacheKeepsNoCopyOfASecretsData(t *testing.T) {
	trimmed, err := trim(&object{ObjectMeta: metav1.ObjectMeta{
		Name:        "credentials",
		Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"stringData":{"password":"swordfish"}}`},
	}})
	if text := fmt.Sprint(trimmed); err != nil || strings.Contains(text, "swordfish") ||
		!strings.Contains(text, "credentials") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestTheRecordOfDependentsFitsAConditionWhateverTheirNumber(t *testing.T) {
	names := make([]string, 10_000)
	for i := range names {
		names[i] = fmt.Sprintf("%063d/%0253d", 0, i)
	}
	if message := enumerate(names); len(message) > 2048 || !strings.HasPrefix(message, "10000 dependents: ") {
		t.Errorf("got %d bytes: %.80s", len(message), message)
	}
}

func TestAPodsTimeoutCountsFromTheRequest(t *testing.T) {
	requested := time.Unix(1000, 0)
	pod := &object{ObjectMeta: metav1.ObjectMeta{
		DeletionTimestamp: &metav1.Time{Time: requested.Add(30 * time.Second)}, DeletionGracePeriodSeconds: new(int64(30)),
	}}
	if got := stamp.DeletionBegan(&pod.ObjectMeta); !got.Equal(requested.Add(time.Second)) {
		t.Errorf("the deletion began at %s, want the second after %s", got, requested)
	}
}
