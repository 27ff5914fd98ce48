//go:build lab && linux

package cluster

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	// work holds the cluster's keys and logs, and is where every command runs.
	work = os.Getenv("LAB_WORK")
	// nodes gives the first process of each node.
	nodes = map[string]int{}
)

var networks = flag.String("networks", "flannel,eks,kind", "the pod networks to build a cluster of, one after the other")

func TestMain(m *testing.M) {
	flag.Parse()
	if work == "" {
		if err := runClusters(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if *scale {
		if err := prepareForScale(); err != nil {
			log.Fatal(err)
		}
	} else if err := boot(); err != nil {
		logs, _ := sh("", `tail -n 5 *.log; kubectl get nodes,pods -A
			for n in 1 2 3; do kubectl logs -n kube-system --tail 5 kube-proxy-$n; done`)
		log.Fatalf("the cluster did not start: %v\n%s", err, logs)
	}
	os.Exit(m.Run())
}

// runClusters runs the tests on the cluster with flannel's network, and only TestPodNetwork on each of the others.
func runClusters() error {
	if os.Getenv("LAB_BIN") == "" || os.Geteuid() != 0 {
		return errors.New(`the lab needs root, and: eval "$(.ci/lab-tools)"`)
	}
	const test = "TestPodNetwork"
	pattern, _, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	chosen, err := regexp.MatchString(pattern, test)
	if err != nil {
		return err
	}
	var failures []error
	for network := range strings.SplitSeq(*networks, ",") {
		if network == "flannel" {
			failures = append(failures, runSealed(network, "-test.skip="+test))
		} else if chosen && !*scale {
			failures = append(failures, runSealed(network, "-test.run="+test, "-test.bench="))
		}
	}
	return errors.Join(failures...)
}

// runSealed runs this binary again with more flags, as the first process of new
// namespaces, and removes what cannot end with it.
func runSealed(network string, flags ...string) error {
	dir, err := os.MkdirTemp("", "nodeport-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	repository, err := filepath.Abs("../../../..")
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir+"/bin/", repository+"/cmd/kubectl-nodeport")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	cgroups, err := makeCgroups(filepath.Base(dir))
	defer removeCgroups(cgroups)
	if err != nil {
		return err
	}
	cmd := exec.Command(os.Args[0], slices.Concat(os.Args[1:], flags)...)
	cmd.Env = []string{
		"PATH=" + dir + "/bin:" + os.Getenv("LAB_BIN") + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + dir, "TMPDIR=" + dir,
		"KUBECONFIG=" + dir + "/admin.kubeconfig", "REPOSITORY=" + repository,
		"LAB_WORK=" + dir, "LAB_BIN=" + os.Getenv("LAB_BIN"), "LAB_CGROUPS=" + strings.Join(cgroups, " "),
		"LAB_NETWORK=" + repository + "/diag/internal/lab/cluster/testdata/networks/" + network + ".sh",
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig goes by the thread
	// Ctrl-C ends the other process, and this one tidies up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	return cmd.Run()
}

// makeCgroups makes a cgroup for the lab below this process's own, in each hierarchy.
func makeCgroups(name string) (dirs []string, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); f[1] != "" && err == nil {
			dirs = append(dirs, filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(f[1], "name="), f[2], name))
			err = makeCgroup(dirs[len(dirs)-1])
		}
	}
	if len(dirs) == 0 {
		return nil, cmp.Or(err, errors.New("the lab needs cgroup v1"))
	}
	return dirs, err
}

func makeCgroup(dir string) error {
	err := os.Mkdir(dir, 0o755)
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} { // no process can join until these are set
		if inherited, missing := os.ReadFile(filepath.Join(dir, "..", file)); missing == nil && err == nil {
			err = os.WriteFile(filepath.Join(dir, file), inherited, 0)
		}
	}
	return err
}

func removeCgroups(roots []string) {
	for _, root := range roots {
		var dirs []string
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
		for _, dir := range slices.Backward(dirs) {
			if err := os.Remove(dir); err != nil {
				log.Print(err)
			}
		}
	}
}

// script returns the path of one in testdata.
func script(name string) string {
	return filepath.Join(os.Getenv("REPOSITORY"), "diag/internal/lab/cluster/testdata", name)
}

// command runs on a node or, if that is "", beside the control plane.
func command(node string, argv ...string) *exec.Cmd {
	if node != "" {
		argv = append([]string{"nsenter", "--all", "--target", fmt.Sprint(nodes[node]), "--wdns=" + work}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = work
	return cmd
}

func sh(node, text string) (string, error) {
	out, err := command(node, "sh", "-ec", text).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", text, err, out)
	}
	return string(out), err
}

// await repeats a command until it succeeds.
func await(node, text string) (err error) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		if _, err = sh(node, text); err == nil {
			break
		}
	}
	return err
}

func boot() error {
	if _, err := sh("", "mount -t proc proc /proc; . "+script("control-plane.sh")+"; . "+script("images.sh")); err != nil {
		return err
	}
	for n := 1; n <= 3; n++ {
		if err := startNode(n); err != nil {
			return err
		}
	}
	if err := await("", "kubectl get node node-1 node-2 node-3"); err != nil {
		return err
	}
	if _, err := sh("", ". "+script("workloads.sh")); err != nil {
		return err
	}
	return awaitHealth()
}

func awaitHealth() error {
	for _, step := range [][2]string{
		{"node-1", "test $(iptables-nft-save | grep -c 'DNAT.*:8080') = 2"},
		{"node-2", "test $(iptables-legacy-save | grep -c 'DNAT.*:8080') = 2"},
		{"node-3", "test $(nft list table ip kube-proxy | grep -c 'dnat.*:8080') = 2"},
		{"", "for n in 1 2 3; do " + probe("192.168.77.1$n") + "; done"},
		{"", "kubectl wait --timeout=5s --for=condition=Ready nodes,pods --all -A"},
	} {
		if err := await(step[0], step[1]); err != nil {
			return err
		}
	}
	return nil
}

// probe returns a command that succeeds if the Service answers at that address.
func probe(address string) string {
	return "timeout 2 busybox wget -O /dev/null http://" + address + ":30080/ 2>&1 | grep -q 404"
}

func startNode(n int) error {
	name := fmt.Sprint("node-", n)
	var join strings.Builder
	for dir := range strings.FieldsSeq(os.Getenv("LAB_CGROUPS")) {
		if err := makeCgroup(filepath.Join(dir, name)); err != nil {
			return err
		}
		fmt.Fprintf(&join, "echo 0 >%s/%s/cgroup.procs; ", dir, name)
	}
	start := fmt.Sprintf("exec >%s.log 2>&1; %s exec unshare --cgroup sh -e %s %d", name, &join, script("node.sh"), n)
	cmd := command("", "sh", "-ec", start)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	nodes[name] = cmd.Process.Pid
	_, err := sh("", fmt.Sprintf(`ip link add %s up master switch type veth peer name eth0 netns %d
		. "$LAB_NETWORK"; plug_in %[1]s %d`, name, nodes[name]))
	return err
}
