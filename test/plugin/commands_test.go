package plugin_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/signet-k8s/signet/test/testbed"
)

func TestErrorsNameCauseAndRemedy(t *testing.T) {
	t.Parallel()
	u := admin(t)
	u.run("status", "absent").want(1, `there is no Ring "absent"`)
	u.run("status", "Not/A Name").want(1, "cannot be a Ring's name")
	u.run("status", "--context", "absent").want(1, `context "absent" does not exist`, "get-contexts")
	u.run("status", "--as", "nobody").want(1, `User "nobody" cannot list resource "rings"`, "Ask for that right")
	u.run("status", "-o", "wide").want(1, "must be json or yaml", "kubectl signet status --help")
	u.run("explain", "cm/absent").want(1, `configmaps "absent" not found in namespace default`)
	u.run("explain", "widgets/a").want(1, `no resource type "widgets"`)
	u.run("explain", "cm").want(1, "TYPE/NAME")
	u.run("plan").want(1, "with -f")
	u.run("plan", "-f", "absent.yaml").want(1, `"absent.yaml" does not exist`)
	u.run("plan", "-f", "absent.yaml", "--members", "0").want(1, "--members must be 1 to 1024")
	u.run("rbac", "-f", "absent.yaml", "--server-namespace", "").want(1, "must be a namespace's name")
	u.run("cleanup").want(1, "name a Ring or give --all")
	u.run("cleanup", "").want(1, "cannot be a Ring's name")
	u.run("cleanup", "a", "--all").want(1, "not both")
	u.run("cleanup", "a", "-n", "default").want(1, "does not take -n")
	user{t: t, kubeconfig: writeFile(t, "")}.run("status").want(1, "no cluster is configured", "KUBECONFIG")

	as := func(config *rest.Config) user {
		kubeconfig, err := cluster.WriteKubeconfig(config)
		testbed.Must(t, err)
		return user{t: t, kubeconfig: kubeconfig}
	}
	stale := rest.AnonymousClientConfig(cluster.Config)
	stale.BearerToken = "expired"
	as(stale).run("status").want(1, "Log in again")

	// The connection fails at the certificate. A closed port could by then be another test's.
	down := httptest.NewTLSServer(http.NotFoundHandler())
	defer down.Close()
	as(&rest.Config{Host: down.URL}).run("status").
		want(1, "cannot reach the cluster at "+down.Listener.Addr().String(), "--context")
}

func TestAReaderWithFewRightsStillLearnsTheHolder(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	s.StartRing(leased)
	join(s, "worker")
	s.Create(configMap(s, "c"))
	kubectl(t, cluster, "", "create", "clusterrole", s.Name, "--verb=get,list", "--resource=rings")
	kubectl(t, cluster, "", "create", "clusterrolebinding", s.Name, "--clusterrole="+s.Name, "--user="+s.Name)
	kubectl(t, cluster, "", "create", "role", "read", "-n", s.Name, "--verb=get", "--resource=configmaps")
	kubectl(t, cluster, "", "create", "rolebinding", "read", "-n", s.Name, "--role=read", "--user="+s.Name)

	u.await("status "+s.Name+" --as "+s.Name, 0, "worker Unknown", "360 ?", "Objects were not counted",
		"Cannot tell whether the members are alive", "Events are not shown")
	u.await("explain cm/c -n "+s.Name+" --as "+s.Name, 0, "going by its labels alone", "Holder: worker (Unknown)")
}

func TestRBACLetsAMemberJoin(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	const spec = "resources: [{resource: configmaps}, {resource: secrets, owners: [{resource: configmaps}]}]\nmembers: " +
		"{type: Leases, namespace: $SCOPE}"
	kubectl(t, cluster, u.run("rbac", "-f", ringFile(t, s, spec), "--service-account", "mirror", "-o", "json").
		want(0).stdout, "apply", "-f", "-")
	s.CreateRing(spec)
	kubectl(t, cluster, "", "create", "serviceaccount", "mirror", "-n", s.Name)
	config, err := cluster.ServiceAccount(t.Context(), s.Name, "mirror")
	testbed.Must(t, err)
	kubeconfig, err := cluster.WriteKubeconfig(config)
	testbed.Must(t, err)
	mirror, err := testbed.Build(t.Context(), "./examples/mirror")
	testbed.Must(t, err)

	testbed.Eventually(t, func() error {
		_, err := cluster.Kubectl(t.Context(), "", "auth", "can-i", "create", "leases", "-n", s.Name,
			"--as=system:serviceaccount:"+s.Name+":mirror")
		return err
	})
	member, err := cluster.Run(mirror, "--kubeconfig="+kubeconfig, "--ring="+s.Name, "--lease-duration=60s")
	testbed.Must(t, err)
	defer member.Kill()
	u.await("status "+s.Name, 0, "Ready True", "Live "+strings.Repeat("█", 20))
}

func TestRBACGrantsTheOptionalRightOnPods(t *testing.T) {
	t.Parallel()
	s, u := cluster.NewScope(t), admin(t)
	file := ringFile(t, s, leased)
	// The real server's account gets rights on Pods from other tests.
	roles := u.run("rbac", "-f", file, "--server-namespace", s.Name, "--service-account", "operator").
		want(0, "# Optional: lets the server")
	kubectl(t, cluster, roles.stdout, "apply", "-f", "-")
	canI := func(account, verb, resource, namespace string) error {
		_, err := cluster.Kubectl(t.Context(), "", "auth", "can-i", verb, resource, "-n", namespace,
			"--as=system:serviceaccount:"+s.Name+":"+account)
		return err
	}
	testbed.Eventually(t, func() error {
		return errors.Join(canI("signet-server", "watch", "pods", s.Name),
			canI("operator", "list", "leases", s.Name), canI("operator", "delete", "leases", s.Name))
	})
	if canI("signet-server", "list", "pods", "default") == nil {
		t.Error("the server may list the Pods of another namespace")
	}

	u.run("rbac", "-f", file, "-o", "json").want(0, "signet-optional-pods-"+s.Name, `"namespace": "signet-system"`)
	for _, without := range []result{
		u.run("rbac", "-f", file, "--watch-pods=false"), u.run("rbac", "-f", ringFile(t, s, family)),
	} {
		if strings.Contains(without.want(0, "signet-ring-").stdout, "- pods") {
			t.Errorf("%v prints a right on Pods:\n%s", without.args, without.stdout)
		}
	}
}

func TestRBACOfACustomResource(t *testing.T) {
	t.Parallel()
	const ring = "apiVersion: signet.dev/v1alpha1\nkind: Ring\nmetadata: {name: r}\nspec: {resources: [{group: " +
		"example.com, resource: gadgets}]}\n"
	const crd = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: gadgets, kind: Gadget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
	offline := user{t: t, kubeconfig: writeFile(t, "")}
	offline.piping(ring).run("rbac", "-f", "-").
		want(0, "gadgets/status", "Warning: no cluster or file defines gadgets.example.com")
	offline.piping(strings.Replace(ring, "gadgets", "Gadget", 1)).run("rbac", "-f", "-").want(1, "lower-case plural")
	fromFile := offline.piping(ring+"---\n"+crd).run("rbac", "-f", "-").want(0, "- gadgets\n")
	if strings.Contains(fromFile.stdout, "status") || fromFile.stderr != "" {
		t.Errorf("a CRD with no status gives:\n%s%s", fromFile.stdout, fromFile.stderr)
	}
	kubectl(t, cluster, crd, "create", "-f", "-")
	testbed.Eventually(t, func() error {
		if got := admin(t).piping(ring).run("rbac", "-f", "-"); got.stdout != fromFile.stdout {
			return fmt.Errorf("the cluster's CRD gives:\n%s%s", got.stdout, got.stderr)
		}
		return nil
	})
}

func TestKubectlRunsAndCompletesIt(t *testing.T) {
	t.Parallel()
	s, dir := cluster.NewScope(t), t.TempDir()
	s.CreateRing(leased)
	s.Create(configMap(s, "settings"))
	for _, name := range []string{"kubectl-signet", "kubectl_complete-signet"} {
		testbed.Must(t, os.Symlink(binary, filepath.Join(dir, name)))
	}
	for line, want := range map[string]string{
		"signet version":                                      "kubectl-signet ",
		"signet version -o json":                              `"ringAPIVersion": "signet.dev/v1alpha1"`,
		"signet plan --help":                                  "Examples:",
		"__complete signet exp":                               "explain",
		"__complete signet status kubectlruns":                s.Name,
		"__complete signet status --context s":                "signet\n",
		"__complete signet explain -n kubectlruns":            s.Name,
		"__complete signet explain deploym":                   "deployments.apps/",
		"__complete signet explain -n " + s.Name + " cm/sett": "cm/settings",
	} {
		cmd := exec.CommandContext(t.Context(), cluster.KubectlPath(), strings.Fields(line)...)
		cmd.Env = append(admin(t).env(), "PATH="+dir)
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("kubectl %s: %v; want %q in:\n%s", line, err, want, out)
		}
	}
}
