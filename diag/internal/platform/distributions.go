package platform

// Distributions are the ways to get a cluster. One that is built on another comes before it.
var Distributions = []*Component{
	{
		Name:        "EKS",
		Measured:    true,
		Nodes:       NodeSigns{Versions: []string{"-eks-"}, Labels: []string{"eks.amazonaws.com/nodegroup"}},
		CloudRoutes: true,
	},
	{
		Name:        "GKE",
		Measured:    true,
		Nodes:       NodeSigns{Versions: []string{"-gke."}, Labels: []string{"cloud.google.com/gke-nodepool"}},
		CloudRoutes: true,
	},
	{
		Name:        "AKS",
		Measured:    true,
		Nodes:       NodeSigns{Labels: []string{"kubernetes.azure.com/cluster", "kubernetes.azure.com/agentpool"}},
		CloudRoutes: true,
	},
	{
		Name:  "Docker Desktop",
		Nodes: NodeSigns{Names: []string{"docker-desktop"}, ProviderIDs: []string{"kind://docker/desktop/"}},
		WayIn: "Docker Desktop forwards ports to localhost; the node's own address is inside its virtual machine.",

		ForwardsLocalhost: true,
	},
	{
		Name:  "kind",
		Nodes: NodeSigns{Names: []string{"kind-control-plane", "kind-worker*"}, ProviderIDs: []string{"kind://"}},
		WayIn: "Map the port with extraPortMappings when you create the cluster.",

		NodeSuffixes: []string{"-control-plane", "-worker"},
	},
	{
		Name:       "k3d",
		Nodes:      NodeSigns{Names: []string{"k3d-*"}},
		WayIn:      "Publish the port with k3d cluster edit --port-add.",
		ProxyUnits: K3s.ProxyUnits,
	},
	Minikube,
	K3s,
	{
		Name:     "RKE2",
		Measured: true,
		Nodes:    NodeSigns{Versions: []string{"+rke2"}, ProviderIDs: []string{"rke2://"}},
		Crictl:   []string{"/var/lib/rancher/rke2/bin/crictl", "--config", "/var/lib/rancher/rke2/agent/etc/crictl.yaml"},
	},
	{ // canonical/microk8s microk8s-resources/wrappers/run-kubelite-with-args
		Name:       "MicroK8s",
		Measured:   true,
		Nodes:      NodeSigns{Labels: []string{"microk8s.io/cluster"}},
		ProxyUnits: []string{"snap.microk8s.daemon-kubelite"},
	},
	{
		Name:     "k0s",
		Measured: true,
		Nodes:    NodeSigns{Versions: []string{"+k0s"}},
	},
	Talos,
}

// Minikube runs each node in a container or a virtual machine.
var Minikube = &Component{
	Name:     "minikube",
	Measured: true,
	Nodes:    NodeSigns{Names: []string{"minikube", "minikube-m[0-9]*"}, Labels: []string{"minikube.k8s.io/name"}},
	Links:    []Link{{Prefix: "bridge", Kind: "bridge"}},
	WayIn:    "Get a URL that works from minikube service --url.",
}

// K3s runs kube-proxy, flannel and kube-router's policy controller in its own
// process: k3s-io/k3s pkg/daemons/agent/agent.go.
var K3s = &Component{
	Name:        "k3s",
	Measured:    true,
	Nodes:       NodeSigns{Versions: []string{"+k3s"}, ProviderIDs: []string{"k3s://"}},
	ProxyUnits:  []string{"k3s", "k3s-agent"},
	UnitsPlugin: Flannel,
}

// Talos has no shell, and writes its firewall from the machine's configuration.
var Talos = &Component{
	Name:        "Talos",
	Measured:    true,
	Nodes:       NodeSigns{OSImages: []string{"Talos"}, ProviderIDs: []string{"talos://"}},
	Tables:      []string{"talos"},
	NoShell:     "Talos has no shell: make the change in the machine's configuration, with talosctl.",
	RulesAdvice: "This is Talos's ingress firewall. It filters before NAT, so node ports need a NetworkRuleConfig that admits the client.",
}
