package ring

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/kube/contest"
	"github.com/signet-k8s/signet/internal/kube/objects"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/internal/webhook/certs"
)

// provisioner keeps one MutatingWebhookConfiguration per Ring.
type provisioner struct {
	client   client.Client
	live     client.Reader
	contests *contest.Tracker
	certs    *certs.Watcher
	endpoint webhook.Endpoint
}

// registration is the outcome of apply.
type registration struct {
	// again is whether apply has to be called once more, because a write was put off or may have had no effect.
	again bool
	// lacksCopyGuard is whether the cluster refuses that webhook.
	lacksCopyGuard bool
}

// apply makes the Ring's configuration what the rules call for. backfilled is whether the objects' stamps follow them
// too.
func (p *provisioner) apply(ctx context.Context, rules *stamp.Rules, backfilled bool) (result registration, err error) {
	ring, outcome := rules.Ring.Name, "unchanged"
	applied, postponed, err := p.write(ctx, rules, backfilled, "")
	if objects.IsRefusal(err) && slices.ContainsFunc(rules.Resources, (*stamp.Resource).NamesOwners) {
		applied, postponed, err = p.write(ctx, rules, backfilled, webhook.CopyGuard)
		result.lacksCopyGuard = true
	}
	if err == nil {
		result.again, err = p.remove(ctx, ring, webhook.ConfigurationName(ring))
	}
	if err != nil {
		outcome = "error"
	} else if applied {
		outcome = "applied"
	}
	metrics.ProvisioningPasses.WithLabelValues(ring, outcome).Inc()
	result.again = result.again || applied || postponed
	return result, err
}

// retire stops the stamping. It leaves the guards that are registered, because objects may still have the Ring's
// stamps.
func (p *provisioner) retire(ctx context.Context, ring *v1alpha1.Ring) (postponed bool, err error) {
	config := &configuration{}
	if err := p.client.Get(ctx, client.ObjectKey{Name: webhook.ConfigurationName(ring.Name)},
		config); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	registered := len(config.Webhooks)
	config.Webhooks = slices.DeleteFunc(config.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
		return !webhook.IsGuard(hook)
	})
	if len(config.Webhooks) == 0 || len(ring.Status.Resources) == 0 || !metav1.IsControlledBy(config, ring) {
		return p.remove(ctx, ring.Name, "")
	}
	if len(config.Webhooks) < registered {
		if err := p.client.Update(ctx, config); objects.IsRefusal(err) {
			return p.remove(ctx, ring.Name, "")
		} else if err != nil {
			return false, err
		}
	}
	return p.remove(ctx, ring.Name, config.Name)
}

// write replaces the list of webhooks whole, leaving out any that is named without. That undoes every edit but the
// terms that were added to a namespaceSelector.
func (p *provisioner) write(
	ctx context.Context, rules *stamp.Rules, backfilled bool, without string,
) (applied, postponed bool, err error) {
	ring := rules.Ring
	config := &configuration{ObjectMeta: metav1.ObjectMeta{Name: webhook.ConfigurationName(ring.Name)}}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(config), config); client.IgnoreNotFound(err) != nil {
		return false, false, err
	}
	before := config.DeepCopy()
	metav1.SetMetaDataLabel(&config.ObjectMeta, v1alpha1.LabelRing, ring.Name)
	config.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "Ring", Name: ring.Name, UID: ring.UID, Controller: new(true),
	}}
	config.Webhooks = webhook.Webhooks(rules, p.endpoint, p.certs.Bundle(config))
	if !backfilled && metav1.IsControlledBy(before, ring) {
		config.Webhooks = append(earlierGuards(before, config), config.Webhooks...)
	}
	config.Webhooks = slices.DeleteFunc(config.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
		return hook.Name == without
	})
	keepAddedTerms(before, config)

	write := contest.Write{Object: describe(config), Goal: fmt.Sprint(ring.UID, ring.Generation)}
	if equality.Semantic.DeepEqual(before, config) {
		p.contests.NoWriteNeeded(write.Object)
		return false, false, nil
	}
	if !p.mayWrite(ctx, ring.Name, before, write, changedField(before, config)) {
		return false, true, nil
	}
	if config.ResourceVersion == "" {
		err = p.client.Create(ctx, config)
	} else {
		err = p.client.Update(ctx, config)
	}
	if err == nil {
		p.contests.Record(write)
	}
	return true, false, err
}

// earlierGuards returns the stored guards that the Ring no longer calls for. The references that they guard are still
// there.
func earlierGuards(stored, want *configuration) (guards []admissionregistrationv1.MutatingWebhook) {
	for _, hook := range stored.DeepCopy().Webhooks {
		if webhook.IsGuard(hook) && !slices.ContainsFunc(want.Webhooks,
			func(other admissionregistrationv1.MutatingWebhook) bool { return other.Name == hook.Name }) {
			hook.ClientConfig.CABundle = want.Webhooks[0].ClientConfig.CABundle
			guards = append(guards, hook)
		}
	}
	return guards
}

// remove deletes the configurations that are labelled for the Ring, apart from the one named keep.
func (p *provisioner) remove(ctx context.Context, ring, keep string) (postponed bool, err error) {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	if err := p.client.List(ctx, &configs, client.MatchingLabels{v1alpha1.LabelRing: ring}); err != nil {
		return false, err
	}
	for _, config := range configs.Items {
		if config.Name == keep || config.DeletionTimestamp != nil {
			continue
		}
		write := contest.Write{Object: describe(&config), Goal: "deleted"}
		if !p.mayWrite(ctx, ring, &config, write, "its deletion") {
			postponed = true
			continue
		}
		if err := p.client.Delete(ctx, &config, client.Preconditions{UID: &config.UID}); err == nil {
			p.contests.Record(write)
		} else if client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	return postponed, nil
}

// mayWrite reports whether the write's back-off is over, and reports the configuration if it is contested.
func (p *provisioner) mayWrite(
	ctx context.Context, ring string, config *configuration, write contest.Write, field string,
) bool {
	wait, contested := p.contests.Wait(write)
	if contested {
		// The cache has no managedFields. The report can do without a writer.
		var stored configuration
		_ = p.live.Get(ctx, client.ObjectKeyFromObject(config), &stored)
		p.contests.Report(write, contest.Contest{
			Ring: ring, Field: field, Writer: contest.OtherWriter(stored.ManagedFields, objects.FieldManager, field),
		})
	}
	return wait == 0
}

func describe(config *configuration) string { return "MutatingWebhookConfiguration " + config.Name }

// changedField names a field in which a stored configuration differs from the wanted one.
func changedField(stored, want *configuration) string {
	if stored.ResourceVersion == "" {
		return "its creation"
	}
	if len(stored.Webhooks) != len(want.Webhooks) {
		return "webhooks"
	}
	for i := range want.Webhooks {
		// Converting an API type cannot fail.
		have, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&stored.Webhooks[i])
		need, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&want.Webhooks[i])
		for _, field := range slices.Sorted(maps.Keys(need)) {
			if !equality.Semantic.DeepEqual(have[field], need[field]) {
				return "webhooks." + field
			}
		}
	}
	return "metadata"
}

// ringsOf finds a configuration's Ring by name as well as by label, because the label may have been removed.
func ringsOf(_ context.Context, config client.Object) []ctrl.Request {
	var requests []ctrl.Request
	if name := config.GetLabels()[v1alpha1.LabelRing]; name != "" {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
	if name, ok := strings.CutSuffix(config.GetName(), webhook.ConfigurationName("")); ok {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
	return requests
}
