package testbed

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

//go:embed kubernetes_node.sh
var nodeScript string

// GPUResource is counted and enforced on every node, which claims GPUsPerNode of it. No device stands behind it.
const (
	GPUResource = "amd.com/gpu"
	GPUsPerNode = 8
)

const apiAddress = "10.77.0.254"

// Kubernetes is a real control plane in a network's hub, and a real kubelet and containerd on each of its
// nodes, n1 and so on. It has no way out, no DNS and no registry.
type Kubernetes struct {
	*Network
	// Path finds kubectl.
	Path string
	// Image is on every node.
	Image Image
	// Dir can be mounted into pods as a hostPath.
	Dir string

	adminConfig string
	apiServer   *exec.Cmd
	nodes       []*exec.Cmd
	// started says that the cluster came up, so that its logs will not explain a failure.
	started bool
}

// NewKubernetes returns once all nodes can take pods. .ci/kubernetes installs the programs.
func NewKubernetes(t testing.TB, nodes int) *Kubernetes {
	NeedRoot(t)
	if _, err := os.Stat("/sys/fs/cgroup/memory/tasks"); err != nil {
		t.Skip("this kernel cannot host the Kubernetes bed, which nests its kubelets in cgroups v1")
	}
	cache, err := os.UserCacheDir()
	Must(t, err)
	tools := cmp.Or(os.Getenv("MUSTER_TEST_KUBERNETES"), cache+"/muster-ci/kubernetes")
	if _, err := os.Stat(tools + "/conda/bin/kubelet"); err != nil {
		Lacking(t, "the programs that .ci/kubernetes installs")
	}
	dir, err := os.MkdirTemp("", "kube") // A test's own is too long for the names of sockets.
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	k := &Kubernetes{
		Network: NewNamespaces(t, nodes), Dir: dir,
		Path: tools + "/conda/bin:" + tools + "/deb/usr/bin:" + os.Getenv("PATH") + ":/usr/sbin",
	}
	k.Image = BuildImage(t, dir+"/images", ImageSpec{
		Name: "node", Command: []string{"bash"}, Programs: NodePrograms(), Files: map[string]string{"etc/os-release": "PRETTY_NAME=Debian\n"},
	})
	BuildImage(t, dir+"/images", ImageSpec{Name: "pause", Command: []string{"catatonit", "-P"}, Programs: []string{tools + "/deb/usr/bin/catatonit"}})
	k.writeCredentials(t, nodes)
	cgroups := makeCgroups(t, nodes)

	const local = "http://127.0.0.1:"
	k.daemon(t, "etcd", k.InHub(t), "etcd", "--data-dir="+dir+"/etcd", "--unsafe-no-fsync",
		"--listen-client-urls="+local+"2379", "--advertise-client-urls="+local+"2379",
		"--listen-peer-urls="+local+"2380", "--initial-advertise-peer-urls="+local+"2380", "--initial-cluster=default="+local+"2380")
	k.StartAPIServer(t)
	for _, program := range []string{"kube-scheduler", "kube-controller-manager"} {
		args := []string{program, "--kubeconfig=" + k.adminConfig, "--leader-elect=false", "--secure-port=0"}
		if program == "kube-controller-manager" {
			// A node must stay ready on a busy machine, and plugins must not be looked for under /usr.
			args = append(args, "--node-monitor-grace-period=10m", "--flex-volume-plugin-dir="+dir+"/flex")
		}
		k.daemon(t, program, k.InHub(t), args...)
	}
	script := Write(t, dir+"/node.sh", nodeScript)
	for i := range nodes {
		// The shell joins the node's cgroups first, so that they become the roots of its cgroup namespace.
		const join = `for group in $0; do echo 0 >"$group/cgroup.procs"; done; exec "$@"`
		inNode := append([]string{"bash", "-ec", join, strings.Join(cgroups[i], " ")}, k.InNode(t, i)...)
		k.nodes = append(k.nodes, k.daemon(t, nodeName(i), inNode,
			"unshare", "--uts", "--ipc", "--cgroup", "--pid", "--kill-child", "--mount-proc",
			"bash", script, fmt.Sprint(i+1), fmt.Sprint(nodes), dir, tools))
	}
	for i := range nodes {
		k.Await(t, "", "patch", "node", nodeName(i), "--subresource=status", "--output=jsonpath={.nothing}",
			fmt.Sprintf(`--patch={"status": {"capacity": {%q: "%d"}}}`, GPUResource, GPUsPerNode))
	}
	k.Await(t, strings.Repeat(fmt.Sprint(GPUsPerNode), nodes), "get", "nodes",
		`--output=jsonpath={range .items[*]}{.status.allocatable.amd\.com/gpu}{.spec.taints}{end}`)
	k.started = true
	return k
}

func nodeName(node int) string { return fmt.Sprint("n", node+1) }

// writeCredentials makes one certificate for all servers, and a token for each client.
func (k *Kubernetes) writeCredentials(t testing.TB, nodes int) {
	Command(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=system:masters/CN=bed",
		"-addext", "subjectAltName=IP:"+apiAddress, "-keyout", k.Dir+"/key.pem", "-out", k.Dir+"/cert.pem")
	var tokens strings.Builder
	add := func(file, user, group string) string {
		token := rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%[2]s,%s\n", token, user, group)
		return k.writeKubeconfig(t, file, token)
	}
	k.adminConfig = add("admin", "admin", "system:masters")
	for i := range nodes {
		add(nodeName(i), "system:node:"+nodeName(i), "system:nodes")
	}
	Write(t, k.Dir+"/tokens.csv", tokens.String())
}

func (k *Kubernetes) writeKubeconfig(t testing.TB, name, token string) string {
	return Write(t, filepath.Join(k.Dir, name+".kubeconfig"), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: bed
contexts: [{name: bed, context: {cluster: bed, user: user}}]
clusters: [{name: bed, cluster: {server: "https://%s:6443", certificate-authority: %s/cert.pem}}]
users: [{name: user, user: {token: %s}}]
`, apiAddress, k.Dir, token))
}

// KubeconfigOf returns a kubeconfig with the permissions of a service account, and no others.
func (k *Kubernetes) KubeconfigOf(t testing.TB, namespace, account string) string {
	return k.writeKubeconfig(t, namespace+"-"+account, k.Kubectl(t, "create", "token", "--namespace="+namespace, account))
}

// makeCgroups returns each node's group in every hierarchy. They lie under this process's own, whose limits go on applying.
func makeCgroups(t testing.TB, nodes int) [][]string {
	bed := "muster-test-" + rand.Text()[:8]
	groups := make([][]string, nodes)
	for line := range strings.Lines(Read(t, "/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := cmp.Or(strings.TrimPrefix(fields[1], "name="), "unified")
		own := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
		add := func(group string) {
			Must(t, os.Mkdir(group, 0o755))
			if hierarchy == "cpuset" {
				Write(t, group+"/cpuset.cpus", Read(t, own+"/cpuset.cpus"))
				Write(t, group+"/cpuset.mems", Read(t, own+"/cpuset.mems"))
			}
		}
		root := filepath.Join(own, bed)
		add(root)
		t.Cleanup(func() {
			Eventually(t, "the control groups to empty", func() bool { return exec.Command("find", root, "-type", "d", "-delete").Run() == nil })
		})
		for i := range groups {
			groups[i] = append(groups[i], filepath.Join(root, nodeName(i)))
			add(filepath.Join(root, nodeName(i)))
		}
	}
	return groups
}

func (k *Kubernetes) command(inNamespace []string, args ...string) *exec.Cmd {
	line := slices.Concat(inNamespace, args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = []string{"PATH=" + k.Path, "HOME=" + k.Dir, "KUBECONFIG=" + k.adminConfig}
	return cmd
}

// daemon starts a program that ends with the test.
func (k *Kubernetes) daemon(t testing.TB, name string, inNamespace []string, args ...string) *exec.Cmd {
	log, err := os.Create(filepath.Join(k.Dir, name+".log"))
	Must(t, err)
	defer log.Close()
	cmd := k.command(inNamespace, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if text := Read(t, log.Name()); t.Failed() && !k.started {
			t.Logf("the log of %s ends:\n%s", name, text[max(0, len(text)-1500):])
		}
	})
	return cmd
}

// StartAPIServer returns once the server is ready. It ends with the given test.
func (k *Kubernetes) StartAPIServer(t testing.TB) {
	cert, key := k.Dir+"/cert.pem", k.Dir+"/key.pem"
	k.apiServer = k.daemon(t, "kube-apiserver", k.InHub(t), "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--bind-address="+apiAddress, "--advertise-address="+apiAddress, "--service-cluster-ip-range=10.78.0.0/24",
		"--tls-cert-file="+cert, "--tls-private-key-file="+key, "--token-auth-file="+k.Dir+"/tokens.csv",
		"--kubelet-client-certificate="+cert, "--kubelet-client-key="+key, "--kubelet-preferred-address-types=InternalIP",
		"--service-account-key-file="+cert, "--service-account-signing-key-file="+key, "--service-account-issuer=https://"+apiAddress,
		"--authorization-mode=Node,RBAC", "--allow-privileged", "--watch-cache=false")
	k.Await(t, "ok", "get", "--raw=/readyz")
}

// SignalAPIServer can kill, stop or continue the server.
func (k *Kubernetes) SignalAPIServer(t testing.TB, signal syscall.Signal) {
	Must(t, k.apiServer.Process.Signal(signal))
}

// InsideNode runs a script in all of a node's namespaces, and returns what it prints.
func (k *Kubernetes) InsideNode(t testing.TB, node int, script string) string {
	t.Helper()
	unshare := k.nodes[node].Process.Pid
	first := strings.TrimSpace(Read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", unshare)))
	return mustPrint(t, k.command(nil, Program(t, "nsenter"), "--all", "--target="+first, "bash", "-ec", script))
}

// StopKubelet ends a node's kubelet until the test ends. The node's containers go on.
func (k *Kubernetes) StopKubelet(t testing.TB, node int) {
	k.InsideNode(t, node, `touch /run/kubelet.off; kill -KILL "$(</run/kubelet.pid)"`)
	t.Cleanup(func() { k.InsideNode(t, node, "rm /run/kubelet.off") })
}

// Kubectl runs kubectl as the administrator, which must succeed, and returns what it prints.
func (k *Kubernetes) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return mustPrint(t, k.command(append(k.InHub(t), "kubectl"), args...))
}

func mustPrint(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", cmd.Args, err, printed, &stderr)
	}
	return strings.TrimSpace(string(printed))
}

// Await runs kubectl as the administrator until it succeeds and prints the wanted text.
func (k *Kubernetes) Await(t testing.TB, want string, args ...string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(time.Second) {
		printed, err := k.command(append(k.InHub(t), "kubectl"), args...).Output()
		if err == nil && strings.TrimSpace(string(printed)) == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("kubectl %q prints %q and not %q (%v)", args, printed, want, err)
		}
	}
}
