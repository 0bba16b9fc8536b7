package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
	"github.com/signet-k8s/signet/internal/plugin/roles"
	"github.com/signet-k8s/signet/internal/ring/discover"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

// serverAccount is the name of the server's ServiceAccount in the manifests and the chart.
const serverAccount = "signet-server"

type rbacOptions struct {
	files   manifestFlags
	account string
	output  format

	watchPods       bool
	serverNamespace string
}

func (p *plugin) rbacCommand() *cobra.Command {
	o := rbacOptions{output: formatYAML}
	cmd := &cobra.Command{
		Use:   "rbac (-f FILE | -k DIR)",
		Short: "Print the RBAC roles that a Ring needs",
		Long: `Print the ClusterRole that the Signet server needs for a Ring and, if its members are of type
Leases, the roles that they need in order to join. A Leases ring also gets an optional Role,
which lets the server watch the Pods in the members' namespace and so fail over sooner.

It needs no cluster. It asks one only about a custom resource whose CRD is not among the files.`,
		Example: `  # Grant the server what a Ring needs, then apply the Ring
  kubectl signet rbac -f ring.yaml | kubectl apply -f -
  kubectl apply -f ring.yaml

  # Also bind the members' roles to their ServiceAccount
  kubectl signet rbac -f ring.yaml --service-account my-operator > rbac.yaml`,
		Args:              argsBetween(0, 0, "rbac takes no arguments; give the Ring's file with -f"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return p.rbac(cmd, &o) },
	}
	o.files.addFlags(cmd, "A folder to build with kustomize, and to read as -f is read.")
	cmd.Flags().StringVar(&o.account, "service-account", "",
		"Bind the members' roles to this [NAMESPACE:]NAME. The default namespace is the Ring's members.namespace.")
	cmd.Flags().BoolVar(&o.watchPods, "watch-pods", true,
		"Print the optional Role that lets the server watch the members' Pods. Without it, a dead member's partitions "+
			"move only when its Lease runs out.")
	cmd.Flags().StringVar(&o.serverNamespace, "server-namespace", cluster.DefaultServerNamespace,
		"The namespace of the server's ServiceAccount, to which the right on Pods is bound.")
	completeFlag(cmd, "server-namespace", p.completeNamespaces)
	o.output.addFlag(cmd)
	return cmd
}

func (p *plugin) rbac(cmd *cobra.Command, o *rbacOptions) error {
	if len(validation.IsDNS1123Label(o.serverNamespace)) > 0 {
		return usageError(cmd, errors.New("--server-namespace must be a namespace's name"))
	}
	var accounts roles.Accounts
	if o.watchPods {
		accounts.PodWatcher = &rbacv1.Subject{
			Kind: rbacv1.ServiceAccountKind, Namespace: o.serverNamespace, Name: serverAccount,
		}
	}
	if len(o.files.paths) > 0 && o.files.Kustomize != "" {
		o.files.paths = append(o.files.paths, o.files.Kustomize)
	}
	rings, documents, err := o.files.read(cmd)
	if err != nil {
		return err
	}
	catalog, err := manifest.NewCatalog(documents)
	if err != nil {
		return err
	}
	resolve := p.resolveForRoles(cmd.Context(), catalog.Catalog)
	var objects []roles.Object
	for _, ring := range rings {
		rules, problems := stamp.Compile(ring.Ring, o.serverNamespace, resolve)
		if len(problems) > 0 {
			return ring.Refuse(problems)
		}
		accounts.Members, err = p.memberAccount(o.account, ring.Ring)
		if err != nil {
			return usageError(cmd, err)
		}
		objects = append(objects, roles.For(rules, accounts)...)
	}
	return p.printRoles(o.output, objects)
}

// resolveForRoles resolves resources by the files, then by the cluster, and else by guessing. Roles depend only
// on whether there is a status subresource, and a right to one that does not exist is harmless.
func (p *plugin) resolveForRoles(ctx context.Context, files *discover.Catalog) stamp.Resolver {
	connect := sync.OnceValues(func() (*cluster.Cluster, error) { return p.connect(ctx) })
	return func(name schema.GroupResource, version string) (stamp.Mapping, error) {
		// A custom resource may share a built-in one's name, as Knative's services do.
		knows := func(catalog *discover.Catalog) bool {
			meant, ok := catalog.Suggest(name)
			return scheme.Scheme.IsGroupRegistered(name.Group) || (ok && meant.Group == name.Group)
		}
		if knows(files) {
			return files.Resolve(name, version)
		}
		if c, err := connect(); err == nil && knows(c.Catalog) {
			return c.Catalog.Resolve(name, version)
		}
		// A custom resource's group must have a dot and its name no capital, so any other name is a mistake.
		if !strings.Contains(name.Group, ".") || name.Resource != strings.ToLower(name.Resource) {
			if _, ok := files.Suggest(name); ok {
				return files.Resolve(name, version)
			}
			return stamp.Mapping{}, &stamp.NotServedError{
				Reason: "give the group in full, and the resource as a lower-case plural",
			}
		}
		p.warnf("no cluster or file defines %s, so its spelling is unchecked and it is taken to have a status subresource",
			name)
		return stamp.Mapping{GroupVersionResource: name.WithVersion(version), Namespaced: true, HasStatus: true}, nil
	}
}

func (p *plugin) memberAccount(flag string, ring *v1alpha1.Ring) (*rbacv1.Subject, error) {
	if flag == "" {
		return nil, nil
	}
	if !membership.Of(ring).NeedsRole() {
		p.warnf("--service-account is not used for Ring %s, because %s members need no role of their own", ring.Name,
			ring.Spec.Members.Type)
		return nil, nil
	}
	account := &rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: ring.Spec.Members.Namespace, Name: flag}
	if namespace, name, ok := strings.Cut(flag, ":"); ok {
		account.Namespace, account.Name = namespace, name
	}
	if len(validation.IsDNS1123Label(account.Namespace))+len(validation.IsDNS1123Subdomain(account.Name)) > 0 {
		return nil, errors.New("--service-account must be NAME or NAMESPACE:NAME")
	}
	return account, nil
}

// printRoles prints what kubectl apply reads: a List in JSON, commented documents in YAML.
func (p *plugin) printRoles(output format, objects []roles.Object) error {
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	var documents []string
	for _, obj := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: obj.Object})
		body, err := display.YAML(obj.Object)
		if err != nil {
			return err
		}
		var comment strings.Builder
		for line := range strings.Lines(obj.Purpose) {
			fmt.Fprintln(&comment, "#", strings.TrimSpace(line))
		}
		documents = append(documents, comment.String()+string(body))
	}
	if output == formatJSON {
		return p.write(display.JSON(list))
	}
	return p.write([]byte(strings.Join(documents, "---\n")), nil)
}
