//go:build bench

package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/signet-k8s/signet/internal/webhook"
	"github.com/signet-k8s/signet/test/testbed"
)

// baselineWebhook is a process that is called on one path only, or one handler's garbage would be
// collected in another's turn.
type baselineWebhook struct {
	*testbed.Process
	url string
}

func (b *bench) startBaseline(path string) baselineWebhook {
	address := must(testbed.FreeAddresses(1))[0]
	process := must(b.Run(must(os.Executable()), "webhook", address, must(b.CertDir()), path))
	check(testbed.Wait(b.ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return baselineWebhook{process, "https://" + address + path}
}

// runBaselineWebhook serves /read, which only reads the body, /allow, which is controller-runtime's
// handler with nothing to do, /constant, which returns a fixed patch, or /answer.
func runBaselineWebhook(ctx context.Context, address, certs, path string) error {
	if path == "/answer" {
		return runFixedAnswer(ctx, address, certs)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/read", func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
	})
	mux.Handle("/allow",
		&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			return admission.Allowed("")
		})})
	mux.HandleFunc("/constant", func(w http.ResponseWriter, request *http.Request) {
		var review struct{ Request struct{ UID types.UID } }
		_ = json.NewDecoder(request.Body).Decode(&review) // The API server reports a wrong UID.
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(constantAnswer(review.Request.UID))
	})
	server := &http.Server{Addr: address, Handler: mux}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServeTLS(filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key")); !errors.Is(err,
		http.ErrServerClosed) {
		return err
	}
	return nil
}

// runFixedAnswer is what Signet would cost if stamping were free: its kind of server and its time
// limits, around a handler that reads the body and sends bytes that it already has.
func runFixedAnswer(ctx context.Context, address, certs string) error {
	listen, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	answer, err := json.Marshal(constantAnswer(reviewUID))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/answer", webhook.WithDeadlines(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // The caller reports a broken connection.
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer)
	})))
	return ctrlwebhook.NewServer(ctrlwebhook.Options{
		Host: listen.Addr().String(), Port: int(listen.Port()), CertDir: certs, WebhookMux: mux,
	}).Start(ctx)
}

func constantAnswer(uid types.UID) admissionv1.AdmissionReview {
	return admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Response: &admissionv1.AdmissionResponse{
			UID: uid, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op":"add","path":"/metadata/labels/example.com~1constant","value":"123"}]`),
		},
	}
}
