package ring

import (
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/certs"
	"github.com/signet-k8s/signet/internal/metrics"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/webhook"
)

// provisioner keeps one MutatingWebhookConfiguration per Ring.
type provisioner struct {
	client   client.Client
	certs    *certs.Keeper
	endpoint webhook.Endpoint
}

// apply makes the Ring's configuration what the rules call for.
func (p *provisioner) apply(ctx context.Context, rules *stamp.Rules) error {
	ring, outcome := rules.Ring.Name, "unchanged"
	applied, err := p.write(ctx, rules)
	if err == nil {
		err = p.remove(ctx, ring, webhook.ConfigurationName(ring))
	}
	if err != nil {
		outcome = "error"
	} else if applied {
		outcome = "applied"
	}
	metrics.ProvisioningPasses.WithLabelValues(ring, outcome).Inc()
	return err
}

// write replaces the list of webhooks whole, which also undoes what an edit has added.
func (p *provisioner) write(ctx context.Context, rules *stamp.Rules) (applied bool, err error) {
	ring := rules.Ring
	config := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: webhook.ConfigurationName(ring.Name)}}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(config), config); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	before := config.DeepCopy()
	metav1.SetMetaDataLabel(&config.ObjectMeta, v1alpha1.LabelRing, ring.Name)
	config.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "Ring", Name: ring.Name, UID: ring.UID, Controller: new(true),
	}}
	config.Webhooks = webhook.Webhooks(rules, p.endpoint, p.certs.Bundle(config))

	switch {
	case config.ResourceVersion == "":
		return true, p.client.Create(ctx, config)
	case equality.Semantic.DeepEqual(before, config):
		return false, nil
	default:
		return true, p.client.Update(ctx, config)
	}
}

// remove deletes the configurations that are labelled for the Ring, apart from the one named keep.
func (p *provisioner) remove(ctx context.Context, ring, keep string) error {
	var configs admissionregistrationv1.MutatingWebhookConfigurationList
	if err := p.client.List(ctx, &configs, client.MatchingLabels{v1alpha1.LabelRing: ring}); err != nil {
		return err
	}
	for _, config := range configs.Items {
		if config.Name == keep {
			continue
		}
		if err := p.client.Delete(ctx, &config, client.Preconditions{UID: &config.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
