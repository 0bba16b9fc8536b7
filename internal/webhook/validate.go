package webhook

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// ValidatePath is where the RingValidator is served.
const ValidatePath = "/validate-ring"

// RingValidator reports at apply time what the CRD cannot. The Ready condition says the same of a
// Ring that it did not see.
type RingValidator struct {
	Rings           client.Reader
	Discovery       discovery.ServerResourcesInterface
	ServerNamespace string
}

var _ admission.Validator[*v1alpha1.Ring] = &RingValidator{}

// ValidateCreate implements admission.Validator.
func (v *RingValidator) ValidateCreate(ctx context.Context, ring *v1alpha1.Ring) (admission.Warnings, error) {
	return v.validate(ctx, &v1alpha1.Ring{}, ring)
}

// ValidateUpdate judges only a change of spec, so that a bad Ring can still lose its finalizer.
func (v *RingValidator) ValidateUpdate(ctx context.Context, old, ring *v1alpha1.Ring) (admission.Warnings, error) {
	if ring.DeletionTimestamp != nil || equality.Semantic.DeepEqual(old.Spec, ring.Spec) {
		return nil, nil
	}
	return v.validate(ctx, old, ring)
}

// ValidateDelete allows every deletion.
func (*RingValidator) ValidateDelete(context.Context, *v1alpha1.Ring) (admission.Warnings, error) {
	return nil, nil
}

func (v *RingValidator) validate(ctx context.Context, old, ring *v1alpha1.Ring) (admission.Warnings, error) {
	// The CRD's own rules come first, unless the caller is not the API server.
	if ring.Spec.Partitions < 1 || ring.Spec.Partitions > v1alpha1.MaxPartitions ||
		len(ring.Spec.Resources) > maxResources {
		return nil, apierrors.NewBadRequest("the Ring does not fit its schema")
	}
	catalog, err := discover.Read(v.Discovery)
	rules, problems := stamp.Compile(ring, v.ServerNamespace,
		func(name schema.GroupResource, version string) (stamp.Mapping, error) {
			if err != nil {
				return stamp.Mapping{}, err
			}
			return catalog.Resolve(name, version)
		})
	var rings v1alpha1.RingList
	if v.Rings.List(ctx, &rings) == nil {
		if conflict := stamp.LabelConflict(ring, rings.Items); conflict != nil {
			problems = append(problems, conflict)
		}
	}

	// A resource's CRD may come later in the same apply.
	var warnings admission.Warnings
	refusals := slices.DeleteFunc(problems, func(problem *field.Error) bool {
		if stamp.MayPass(problem) {
			warnings = append(warnings, "the Ring will not be ready yet: "+problem.Error())
		}
		return stamp.MayPass(problem)
	})
	if len(refusals) > 0 {
		return warnings, apierrors.NewInvalid(v1alpha1.GroupVersion.WithKind("Ring").GroupKind(), ring.Name, refusals)
	}
	if len(problems) == 0 { // Otherwise the roots may be of a resource that is not served yet.
		warnings = rootlessWarnings(rules)
	}
	return append(warnings, ownerWarnings(old, ring)...), nil
}

// maxResources is the CRD's limit.
const maxResources = 64

// ownerWarnings name each nameExpression that is new or reaches further than before.
func ownerWarnings(old, ring *v1alpha1.Ring) admission.Warnings {
	sameScope := equality.Semantic.DeepEqual(old.Spec.NamespaceSelector, ring.Spec.NamespaceSelector) &&
		equality.Semantic.DeepEqual(old.Spec.ObjectSelector, ring.Spec.ObjectSelector)
	var warnings admission.Warnings
	for _, res := range ring.Spec.Resources {
		for _, owner := range res.Owners {
			known := slices.ContainsFunc(old.Spec.Resources, func(was v1alpha1.Resource) bool {
				return was.GroupResource() == res.GroupResource() && slices.Contains(was.Owners, owner)
			})
			if owner.NameExpression != "" && (!known || !sameScope) {
				warnings = append(warnings, fmt.Sprintf(
					"existing %s in scope will be owned by the %s they name, and deleted with them; preview with kubectl signet plan",
					res.GroupResource(), owner.GroupResource()))
			}
		}
	}
	return warnings
}

func rootlessWarnings(rules *stamp.Rules) (warnings admission.Warnings) {
	for _, res := range rules.Rootless() {
		warnings = append(warnings, fmt.Sprintf("no chain of owners above %s can end at a root, so whole families will be "+
			"left out; set whenUnowned: Root on the resource at which they begin", res.GroupResource()))
	}
	return warnings
}
