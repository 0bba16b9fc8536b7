package stamping

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

// A marker cannot name a constant, so the code repeats some of the CRD. These tests keep the two in step.

// schemaOf returns the schema of a field of the installed CRD, such as "spec.resources.finalizer".
func schemaOf(t *testing.T, path string) apiextensionsv1.JSONSchemaProps {
	t.Helper()
	var definition apiextensionsv1.CustomResourceDefinition
	testbed.Must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Name: "rings." + v1alpha1.Domain}, &definition))
	field := *definition.Spec.Versions[0].Schema.OpenAPIV3Schema
	for name := range strings.SplitSeq(path, ".") {
		if field.Items != nil {
			field = *field.Items.Schema
		}
		field = field.Properties[name]
	}
	return field
}

func TestTheConstantsAreTheCRDs(t *testing.T) {
	t.Parallel()
	partitions := schemaOf(t, "spec.partitions")
	testbed.Equal(t, "the most partitions", *partitions.Maximum, v1alpha1.MaxPartitions)
	testbed.Equal(t, "the default partitions", string(partitions.Default.Raw), fmt.Sprint(v1alpha1.DefaultPartitions))
	testbed.Equal(t, "the most names", *schemaOf(t, "spec.members.names").MaxItems, v1alpha1.MaxMembers)
	testbed.Equal(t, "the most members", *schemaOf(t, "status.members").MaxItems, v1alpha1.MaxMembers)

	var timeout metav1.Duration
	testbed.Must(t, timeout.UnmarshalJSON(schemaOf(t, "spec.resources.finalizer.timeout").Default.Raw))
	testbed.Equal(t, "the default timeout", timeout.Duration, v1alpha1.DefaultFinalizerTimeout)
}

func ringOf(resources ...v1alpha1.Resource) *v1alpha1.Ring {
	return &v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{Name: "in-step"}, Spec: v1alpha1.RingSpec{Partitions: 1, Resources: resources},
	}
}

func TestTheValidatorTakesAsManyResourcesAsTheCRD(t *testing.T) {
	t.Parallel()
	validator := &webhook.RingValidator{
		Rings: cluster.Client, Discovery: discovery.NewDiscoveryClientForConfigOrDie(cluster.Config),
	}
	most := int(*schemaOf(t, "spec.resources").MaxItems)
	var resources []v1alpha1.Resource
	for i := range most + 1 {
		resources = append(resources, v1alpha1.Resource{Resource: fmt.Sprint("things", i)})
	}
	_, err := validator.ValidateCreate(t.Context(), ringOf(resources[:most]...))
	testbed.Must(t, err)
	if _, err := validator.ValidateCreate(t.Context(), ringOf(resources...)); !apierrors.IsBadRequest(err) {
		t.Errorf("one resource too many: %v", err)
	}
}

func TestTheServerRefusesTheResourcesThatTheCRDDoes(t *testing.T) {
	t.Parallel()
	// Every group that is served, and anything in the CRD's rules that could be one.
	served, err := discovery.NewDiscoveryClientForConfigOrDie(cluster.Config).ServerGroups()
	testbed.Must(t, err)
	groups := sets.New[string]()
	for _, group := range served.Groups {
		groups.Insert(group.Name)
	}
	for _, rule := range schemaOf(t, "spec.resources").Items.Schema.XValidations {
		for _, literal := range regexp.MustCompile(`'([a-z0-9.]+)'`).FindAllStringSubmatch(rule.Rule, -1) {
			groups.Insert(literal[1])
		}
	}

	servesAll := func(name schema.GroupResource, _ string) (stamp.Mapping, error) {
		return stamp.Mapping{GroupVersionResource: name.WithVersion("v1")}, nil
	}
	for group := range groups {
		for _, resource := range []string{"things", "events"} {
			ring := ringOf(v1alpha1.Resource{Group: group, Resource: resource})
			_, problems := stamp.Compile(ring, testbed.Namespace, servesAll)
			if err := cluster.Client.Create(t.Context(), ring, client.DryRunAll); (err != nil) != (len(problems) > 0) {
				t.Errorf("%s in group %q: the CRD says %v, and the server %v", resource, group, err, problems)
			}
		}
	}
}
