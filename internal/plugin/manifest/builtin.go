package manifest

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// oldestMinor is the oldest supported Kubernetes. APIs removed by then are served nowhere.
const oldestMinor = 34

// removedUndated are served nowhere either, but their types do not say so.
var removedUndated = []string{"node.k8s.io/v1alpha1", "rbac.authorization.k8s.io/v1alpha1"}

// Only discovery has the short names. They serve to suggest the right spelling, nothing more.
var shortNames = map[string]string{
	"certificatesigningrequests": "csr", "configmaps": "cm", "cronjobs": "cj", "daemonsets": "ds",
	"deployments": "deploy", "endpoints": "ep", "horizontalpodautoscalers": "hpa", "ingresses": "ing",
	"limitranges": "limits", "namespaces": "ns", "networkpolicies": "netpol", "nodes": "no",
	"persistentvolumeclaims": "pvc", "persistentvolumes": "pv", "poddisruptionbudgets": "pdb", "pods": "po",
	"priorityclasses": "pc", "replicasets": "rs", "replicationcontrollers": "rc", "resourcequotas": "quota",
	"serviceaccounts": "sa", "services": "svc", "statefulsets": "sts", "storageclasses": "sc",
}

// builtinResources reads Kubernetes' own resources off the shape of client-go's clientset. In
// AppsV1().Deployments(namespace).Get, the getter's name is the plural, its parameter gives the
// scope, and Get's result gives the kind.
func builtinResources() []*metav1.APIResourceList {
	var lists []*metav1.APIResourceList
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			if getter.Type.NumOut() != 1 || getter.Type.Out(0).Kind() != reflect.Interface {
				continue
			}
			client := getter.Type.Out(0)
			kind, ok := servedKind(client)
			if !ok {
				continue
			}
			res := metav1.APIResource{Name: strings.ToLower(getter.Name), Kind: kind.Kind, Namespaced: getter.Type.NumIn() == 1}
			res.ShortNames = strings.Fields(shortNames[res.Name])
			_, hasStatus := client.MethodByName("UpdateStatus")
			lists = append(lists, resourceList(kind.GroupVersion(), res, hasStatus))
		}
	}
	return lists
}

var builtinKinds = sync.OnceValue(func() sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for _, list := range builtinResources() {
		kinds.Insert(schema.FromAPIVersionAndKind(list.GroupVersion, list.APIResources[0].Kind).GroupKind())
	}
	return kinds
})

func servedKind(client reflect.Type) (schema.GroupVersionKind, bool) {
	get, ok := client.MethodByName("Get")
	if !ok || get.Type.Out(0).Kind() != reflect.Pointer {
		return schema.GroupVersionKind{}, false
	}
	example, ok := reflect.TypeAssert[runtime.Object](reflect.New(get.Type.Out(0).Elem()))
	if !ok {
		return schema.GroupVersionKind{}, false
	}
	kinds, _, err := scheme.Scheme.ObjectKinds(example)
	if err != nil {
		return schema.GroupVersionKind{}, false
	}
	if lifecycle, ok := example.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, minor := lifecycle.APILifecycleRemoved()
		return kinds[0], minor > oldestMinor
	}
	return kinds[0], !slices.Contains(removedUndated, kinds[0].GroupVersion().String())
}

// resourceList is what discovery would say of one resource.
func resourceList(version schema.GroupVersion, res metav1.APIResource, hasStatus bool) *metav1.APIResourceList {
	res.Verbs = []string{"get", "list", "watch", "patch"}
	list := &metav1.APIResourceList{GroupVersion: version.String(), APIResources: []metav1.APIResource{res}}
	if hasStatus {
		list.APIResources = append(list.APIResources, metav1.APIResource{Name: res.Name + "/status"})
	}
	return list
}
