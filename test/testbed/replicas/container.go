package replicas

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/test/testbed"
)

// Replica is the first process of a container.
type Replica struct {
	*testbed.Process
	// Name stands for the Pod's name.
	Name string
	// addresses has an address on loopback for each of the container's ports, by name and by number.
	addresses map[string]string
	// tokenID tells its requests from those of the ServiceAccount's other replicas.
	tokenID string
}

// InPod returns a command that runs another where the file that names a Pod's namespace exists. controller-runtime's
// leader election looks there. The mount is private to the process, which keeps its id.
func InPod(namespace string, command ...string) []string {
	const script = `dir=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /var/run && mkdir -p $dir && printf %s "$0" >$dir/namespace && exec "$@"`
	return append([]string{"unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, namespace}, command...)
}

func (s *Set) nextName() string { return fmt.Sprint(s.opts.Deployment.Name, "-", len(s.started)+1) }

// StartContainer runs a command in place of the container's own, such as the controller with no launcher. It does not
// count among the running replicas.
func (s *Set) StartContainer(command ...string) *Replica {
	s.t.Helper()
	container, namespace := s.container(), s.opts.Deployment.Namespace
	r := &Replica{Name: s.nextName(), addresses: map[string]string{}}
	command = replaceInAll(slices.Concat(command, s.opts.Args), mountPath(container)+"/", s.volume+"/")
	addresses, err := testbed.FreeAddresses(len(container.Ports))
	testbed.Must(s.t, err)
	for i, port := range container.Ports {
		r.addresses[port.Name], r.addresses[fmt.Sprint(port.ContainerPort)] = addresses[i], addresses[i]
	}
	for i, word := range command {
		command[i] = cmp.Or(s.opts.Programs[word], r.onLoopback(word))
	}

	var kubeconfig string
	kubeconfig, r.tokenID = s.newToken()
	home := s.scratchDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfig}
	fields := map[string]string{"metadata.namespace": namespace, "metadata.name": r.Name}
	for _, variable := range container.Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = fields[from.FieldRef.FieldPath]
		} else if from != nil {
			continue // It is a Secret's, a ConfigMap's or a resource limit, and there is none here.
		}
		env = append(env, variable.Name+"="+value)
		command = replaceInAll(command, "$("+variable.Name+")", value)
	}

	r.Process, err = s.cluster.Run("env", slices.Concat([]string{"-i"}, env, s.opts.Env, InPod(namespace, command...))...)
	testbed.Must(s.t, err)
	s.started = append(s.started, r)
	return r
}

// onLoopback returns a flag with the replica's own address in place of a port of the container.
func (r *Replica) onLoopback(arg string) string {
	flag, value, _ := strings.Cut(arg, "=")
	port, isPort := strings.CutPrefix(strings.TrimPrefix(value, "0.0.0.0"), ":")
	if address := r.addresses[port]; isPort && address != "" {
		return flag + "=" + address
	}
	return arg
}

// newToken returns a kubeconfig with a new token of the Deployment's ServiceAccount, and that token's id.
func (s *Set) newToken() (kubeconfig, id string) {
	s.t.Helper()
	account := cmp.Or(s.opts.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
	config, err := s.cluster.ServiceAccount(s.t.Context(), s.opts.Deployment.Namespace, account)
	testbed.Must(s.t, err)
	kubeconfig, err = s.cluster.WriteKubeconfig(config)
	testbed.Must(s.t, err)
	c, err := client.New(config, client.Options{Mapper: s.cluster.Client.RESTMapper()})
	testbed.Must(s.t, err)
	review := &authenticationv1.SelfSubjectReview{}
	testbed.Must(s.t, c.Create(s.t.Context(), review))
	return kubeconfig, review.Status.UserInfo.Extra[user.CredentialIDKey][0]
}

// Is reports whether the user of an audit event or an admission request is this replica, or its child.
func (r *Replica) Is(who authenticationv1.UserInfo) bool {
	return slices.Contains(who.Extra[user.CredentialIDKey], r.tokenID)
}

// Get returns the page at a path on one of the container's ports, given by name or by number.
func (r *Replica) Get(port, path string) (string, error) {
	address, declared := r.addresses[port]
	if !declared {
		return "", fmt.Errorf("the container declares no port %s", port)
	}
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s of %s: %s: %s", path, r.Name, response.Status, body)
	}
	return string(body), err
}

func mountPath(c corev1.Container) string {
	i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == launcherVolume })
	return c.VolumeMounts[i].MountPath
}

func replaceInAll(args []string, oldNew ...string) (replaced []string) {
	replacer := strings.NewReplacer(oldNew...)
	for _, arg := range args {
		replaced = append(replaced, replacer.Replace(arg))
	}
	return replaced
}
