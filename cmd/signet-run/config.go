package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// loadConfig returns how the launcher itself reaches the API server, and its namespace.
func (o *options) loadConfig() (_ *rest.Config, namespace string, _ error) {
	if o.accountDir != "" {
		return inClusterConfig(o.accountDir)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return config, namespace, nil
}

// inClusterConfig is for a ServiceAccount that is not in its usual folder, which is the only one that client-go reads.
func inClusterConfig(dir string) (_ *rest.Config, namespace string, _ error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, "", fmt.Errorf("--service-account-dir: %w", rest.ErrNotInCluster)
	}
	content, err := os.ReadFile(filepath.Join(dir, corev1.ServiceAccountNamespaceKey))
	if err != nil {
		return nil, "", fmt.Errorf("--service-account-dir: %w", err)
	}
	return &rest.Config{
		Host:            "https://" + net.JoinHostPort(host, port),
		BearerTokenFile: filepath.Join(dir, corev1.ServiceAccountTokenKey),
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(dir, corev1.ServiceAccountRootCAKey)},
	}, string(content), nil
}
