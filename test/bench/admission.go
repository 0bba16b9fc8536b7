//go:build bench

package main

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const constantWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: constant}
webhooks:
- name: constant.example.com
  clientConfig: {url: "%s", caBundle: %s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  namespaceSelector: {matchLabels: {bench: constant}}
  sideEffects: None
  admissionReviewVersions: [v1]`

func (b *bench) admission() {
	s, reading, constant := b.startServer(), b.startBaseline("/read"), b.startBaseline("/constant")
	answering, allowing := b.startBaseline("/answer"), b.startBaseline("/allow")
	ca := filepath.Join(must(b.CertDir()), "ca.crt")
	must(b.Kubectl(b.ctx, fmt.Sprintf(constantWebhook, constant.url, must(json.Marshal(must(os.ReadFile(ca))))),
		"apply", "-f-"))
	for _, role := range []string{"ring", "constant", "plain"} {
		b.createNamespace(role, role)
	}
	b.applyRing(leaseMembers)

	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: must(cert.NewPool(ca))}}}
	url, members := "https://"+s.WebhookAddress+"/stamp/"+ringName+"/1/"+string(b.ring().UID)+"/ignore", 0
	for _, c := range []struct{ members, kilobytes, requests int }{
		{3, 1, 10_000}, {3, 100, 2000}, {3, 500, 500}, {100, 1, 10_000},
	} {
		for ; members < c.members; members++ {
			name := fmt.Sprint("member-", members)
			check(b.Client.Create(b.ctx, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: leaseNamespace, Name: name, Labels: map[string]string{v1alpha1.LabelRing: ringName},
				},
				Spec: coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(300))},
			}))
		}
		b.await(50*time.Millisecond, func() bool { return len(b.ring().Status.Members) == members })

		body, stamped := review(c.kilobytes*1024), s.count(b, "signet_admission_requests_total", `outcome="stamped"`)
		var ours, theirs, floor, stock time.Duration
		const rounds = 100 // In turns, so that all meet the same machine.
		for range rounds {
			ours += cpuOf(s.PID(), caller, url, body, c.requests/rounds)
			stock += cpuOf(allowing.PID(), caller, allowing.url, body, c.requests/rounds)
			floor += cpuOf(answering.PID(), caller, answering.url, body, c.requests/rounds)
			theirs += cpuOf(reading.PID(), caller, reading.url, body, c.requests/rounds)
		}
		if n := s.count(b, "signet_admission_requests_total", `outcome="stamped"`) - stamped; int(n) != c.requests {
			check(fmt.Errorf("%.0f of %d requests were stamped", n, c.requests))
		}
		ratio, n := float64(ours)/float64(theirs), time.Duration(c.requests)
		b.add(row{
			name:     fmt.Sprintf("Admission CPU, %d KB, %d members", c.kilobytes, members),
			measured: microseconds(ours / n), baseline: microseconds(theirs/n) + ", only reading the body", ratio: times(ratio),
		})
		if members == 3 {
			b.add(row{
				name: "The same", baseline: microseconds(floor/n) + ", a fixed answer from the same kind of server",
				ratio: times(float64(ours) / float64(floor)),
			})
			b.add(row{
				name: "The same", baseline: microseconds(stock/n) + ", controller-runtime's handler doing nothing",
				ratio: times(float64(ours) / float64(stock)),
			})
		}
	}
	if b.profiles != "" {
		saved := b.profile("admission", cpuFor(10*time.Second), onLoopback("server", s.pprofAddress))
		for body, start := review(1024), time.Now(); time.Since(start) < 10*time.Second; {
			cpuOf(s.PID(), caller, url, body, 1000)
		}
		saved()
	}
	b.latency(s)
	b.lateStamps()
}

const reviewUID = "705ab4f5-6393-11e8-b7cc-42010a800002"

func review(size int) []byte {
	obj := configMap(objectMeta(0), size)
	obj.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	kind := metav1.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	resource := metav1.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	return must(json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: reviewUID, Kind: kind, Resource: resource, RequestKind: &kind, RequestResource: &resource,
			Name: obj.Name, Namespace: obj.Namespace, Operation: admissionv1.Create, Object: runtime.RawExtension{Object: obj},
			UserInfo: authenticationv1.UserInfo{Username: "admin", Groups: []string{"system:masters", "system:authenticated"}},
		},
	}))
}

func cpuOf(pid int, caller *http.Client, url string, body []byte, requests int) time.Duration {
	before := cpuTime(pid)
	for range requests {
		response, err := caller.Post(url, "application/json", bytes.NewReader(body))
		check(err)
		must(io.Copy(io.Discard, response.Body))
		check(response.Body.Close())
		if response.StatusCode != http.StatusOK {
			check(fmt.Errorf("%s: %s", url, response.Status))
		}
	}
	return cpuTime(pid) - before
}
