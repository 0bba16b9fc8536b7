// Package cleanup takes Rings, their webhooks and their stamps out of a cluster, with no help from
// the server. It keeps no state of its own: whatever is left to do can be found again.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/syncmap"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/progress"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

// Inventory is what a cleanup removes, and the output of kubectl signet cleanup.
type Inventory struct {
	// Rings names the Rings that exist, and GoneRings the deleted ones that left stamps or a webhook.
	Rings                 []string   `json:"rings"`
	GoneRings             []string   `json:"goneRings"`
	WebhookConfigurations []string   `json:"webhookConfigurations"`
	Resources             []Resource `json:"resources"`
	// Unsearched has a message for each resource or API group that could not be searched for stamps.
	Unsearched []string `json:"unsearched,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Resource counts the stamped objects of one resource.
type Resource struct {
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	// Deleting counts the objects whose deletion waits for Signet's finalizer.
	Deleting int `json:"deleting"`
}

// IsEmpty reports whether nothing was found to remove.
func (i Inventory) IsEmpty() bool { return len(i.Rings)+len(i.GoneRings) == 0 }

// Incomplete returns an error if there could be stamps that the Inventory lacks.
func (i Inventory) Incomplete() error {
	if len(i.Unsearched) == 0 {
		return nil
	}
	return fmt.Errorf("stamps may remain, because not everything could be searched: %s\nFix that and run this again",
		display.Escape(text.Enumerate(i.Unsearched, 1)))
}

// Job is a cleanup that Prepare has planned, and that Run carries out.
type Job struct {
	Inventory

	cluster  *cluster.Cluster
	progress *progress.Line
	// onlyRing names the Ring to remove, or is empty for all.
	onlyRing string
	rings    map[string]*v1alpha1.Ring
	// names has the names of the Rings to remove, including those that no longer exist.
	names sets.Set[string]
	// resources are those whose objects have stamps, or could get them until the webhooks are gone.
	resources []*stamp.Resource
	// held says why each object that keeps its labels does so.
	held syncmap.Map[stamp.ID, string]
}

// Prepare finds what belongs to one Ring, or to any if the name is empty. It writes nothing.
func Prepare(ctx context.Context, c *cluster.Cluster, name string, line *progress.Line) (*Job, error) {
	j := &Job{
		cluster: c, progress: line, onlyRing: name, rings: map[string]*v1alpha1.Ring{}, names: sets.New[string](),
	}
	j.Inventory = Inventory{WebhookConfigurations: []string{}, Resources: []Resource{}}
	rings, err := c.Rings(ctx)
	if err != nil && !errors.Is(err, cluster.ErrNoCRD) {
		return nil, err
	}
	listed := sets.New[schema.GroupResource]()
	for _, ring := range rings {
		if !j.includes(ring.Name) {
			continue
		}
		j.rings[ring.Name] = &ring
		j.names.Insert(ring.Name)
		listed.Insert(stamp.LeavingResources(&ring)...)
		for _, res := range ring.Spec.Resources {
			listed.Insert(res.GroupResource())
		}
	}
	configs, err := j.listWebhooks(ctx, j.includes)
	if err != nil {
		return nil, err
	}
	for _, config := range configs {
		j.WebhookConfigurations = append(j.WebhookConfigurations, config.Name)
		j.names.Insert(ringOf(&config))
	}
	// Only a Ring lists the resources that it stamped, so without one every resource is searched.
	if err := j.search(ctx, listed, j.rings[name] == nil); err != nil {
		return nil, err
	}
	existing := sets.KeySet(j.rings)
	j.Rings, j.GoneRings = sets.List(existing), sets.List(j.names.Difference(existing))
	return j, nil
}

func (j *Job) includes(ring string) bool { return j.onlyRing == "" || ring == j.onlyRing }

func (j *Job) search(ctx context.Context, listed sets.Set[schema.GroupResource], everywhere bool) error {
	for _, group := range j.cluster.Catalog.FailedGroups() {
		if slices.ContainsFunc(listed.UnsortedList(), func(name schema.GroupResource) bool { return name.Group == group }) {
			j.Unsearched = append(j.Unsearched, "API group "+group+" is not answering")
		} else if everywhere {
			// This is only a warning, because a metrics API is often down and should not block an uninstall.
			j.Warnings = append(j.Warnings,
				"API group "+group+" is not answering, and was not searched. If a Ring stamped it, run this again later.")
		}
	}
	for _, mapping := range j.cluster.Catalog.Stampable() {
		name := mapping.GroupResource()
		// Events are skipped, because no Ring can list them and there are a great many.
		isEvents := name.Resource == "events" && (name.Group == "" || name.Group == "events.k8s.io")
		if isEvents || (!everywhere && !listed.Has(name)) {
			continue
		}
		res, found := &stamp.Resource{Mapping: mapping}, Resource{Resource: name.String()}
		err := j.cluster.Source(metav1.NamespaceAll).Each(ctx, res, func(obj *stamp.Object) error {
			j.count(obj, &found)
			return nil
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if found.Objects > 0 {
			j.Resources = append(j.Resources, found)
		}
		err = client.IgnoreNotFound(err)
		if err != nil {
			j.Unsearched = append(j.Unsearched, err.Error())
		} else if found.Objects > 0 || listed.Has(name) {
			j.resources = append(j.resources, res)
		}
	}
	return nil
}

func (j *Job) count(obj *stamp.Object, found *Resource) {
	rings := slices.DeleteFunc(stamp.RingsOn(obj), func(ring string) bool { return !j.includes(ring) })
	if len(rings) == 0 {
		return
	}
	j.names.Insert(rings...)
	found.Objects++
	if obj.Deleting() && slices.ContainsFunc(rings, func(ring string) bool {
		return slices.Contains(obj.Finalizers, v1alpha1.ObjectFinalizer(ring))
	}) {
		found.Deleting++
	}
}

func (j *Job) listWebhooks(
	ctx context.Context, of func(ring string) bool,
) ([]admissionregistrationv1.MutatingWebhookConfiguration, error) {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	if err := j.cluster.Client.List(ctx, &configs); err != nil {
		return nil, fmt.Errorf("listing webhook configurations: %w", err)
	}
	return slices.DeleteFunc(configs.Items, func(config admissionregistrationv1.MutatingWebhookConfiguration) bool {
		ring := ringOf(&config)
		return ring == "" || !of(ring)
	}), nil
}

// ringOf returns the Ring that a configuration belongs to, by its label or else by its owner. It ignores the
// configuration's name, which anyone could have chosen.
func ringOf(config *admissionregistrationv1.MutatingWebhookConfiguration) string {
	if ring := config.Labels[v1alpha1.LabelRing]; ring != "" {
		return ring
	}
	if owner := metav1.GetControllerOf(config); owner != nil && owner.Kind == "Ring" &&
		strings.HasPrefix(owner.APIVersion, v1alpha1.Domain+"/") {
		return owner.Name
	}
	return ""
}

// Print writes the inventory as text.
func (i Inventory) Print(page *display.Page) {
	var items []string
	for _, ring := range i.Rings {
		items = append(items, "Ring "+ring)
	}
	for _, ring := range i.GoneRings {
		items = append(items, "what is left of Ring "+ring+", which no longer exists")
	}
	for _, config := range i.WebhookConfigurations {
		items = append(items, "MutatingWebhookConfiguration "+config)
	}
	for _, res := range i.Resources {
		item := fmt.Sprintf("Signet's labels, owner references, finalizer and condition from %s of %s",
			text.Count(res.Objects, "object"), res.Resource)
		if res.Deleting > 0 {
			item += fmt.Sprintf("; it will no longer hold up the deletion of %d of them", res.Deleting)
		}
		items = append(items, item)
	}
	page.List(display.Strong, "To remove:", items, len(items))
	if i.IsEmpty() {
		page.Linef(display.Plain, "Found no Ring, webhook configuration or stamp to remove.")
	} else {
		page.Linef(display.Plain, "Creators, Named shard labels and operators' finalizers stay.")
	}
	page.List(display.Bad, "Could not search:", i.Unsearched, len(i.Unsearched))
	page.List(display.Caution, "Warnings:", i.Warnings, len(i.Warnings))
}
