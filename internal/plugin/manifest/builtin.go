package manifest

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/stamp"
)

// oldestMinor is the oldest supported Kubernetes. No supported cluster serves an API that was removed by then.
const oldestMinor = 34

// removedUndated are API versions that were removed too, although their Go types do not say when.
var removedUndated = []string{"node.k8s.io/v1alpha1", "rbac.authorization.k8s.io/v1alpha1"}

// shortNames are listed here because client-go does not have them. They are used only to suggest a spelling.
var shortNames = map[string]string{
	"certificatesigningrequests": "csr", "configmaps": "cm", "cronjobs": "cj", "daemonsets": "ds",
	"deployments": "deploy", "endpoints": "ep", "horizontalpodautoscalers": "hpa", "ingresses": "ing",
	"limitranges": "limits", "namespaces": "ns", "networkpolicies": "netpol", "nodes": "no",
	"persistentvolumeclaims": "pvc", "persistentvolumes": "pv", "poddisruptionbudgets": "pdb", "pods": "po",
	"priorityclasses": "pc", "replicasets": "rs", "replicationcontrollers": "rc", "resourcequotas": "quota",
	"serviceaccounts": "sa", "services": "svc", "statefulsets": "sts", "storageclasses": "sc",
}

// builtins reads Kubernetes' own resources off the shape of client-go's clientset. In
// AppsV1().Deployments(namespace).Get, the getter's name is the plural, its parameter gives the
// scope, and Get's result gives the kind.
var builtins = sync.OnceValue(func() (resources []discover.Resource) {
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			// Only the client of a stored resource can watch.
			client := getter.Type.Out(0)
			if _, canWatch := client.MethodByName("Watch"); !canWatch {
				continue
			}
			get, _ := client.MethodByName("Get")
			example := reflect.New(get.Type.Out(0).Elem()).Interface().(runtime.Object)
			kind, err := apiutil.GVKForObject(example, scheme.Scheme)
			if err != nil || isRemoved(example, kind.GroupVersion()) {
				continue
			}
			name := kind.GroupVersion().WithResource(strings.ToLower(getter.Name))
			_, hasStatus := client.MethodByName("UpdateStatus")
			resources = append(resources, discover.Resource{
				Mapping: stamp.Mapping{
					GroupVersionResource: name, Kind: kind.Kind, Namespaced: getter.Type.NumIn() == 1, HasStatus: hasStatus,
				},
				Aliases: strings.Fields(shortNames[name.Resource]),
			})
		}
	}
	return resources
})

func isRemoved(example runtime.Object, version schema.GroupVersion) bool {
	if lifecycle, ok := example.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, minor := lifecycle.APILifecycleRemoved()
		return minor <= oldestMinor
	}
	return slices.Contains(removedUndated, version.String())
}

func isBuiltin(kind schema.GroupKind) bool {
	return slices.ContainsFunc(builtins(), func(res discover.Resource) bool {
		return res.GroupVersionKind().GroupKind() == kind
	})
}
