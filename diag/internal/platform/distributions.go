package platform

// Distributions are the ways to get a cluster. One that is built on another comes before it.
var Distributions = []*Component{
	{
		Name:  "Docker Desktop",
		Nodes: NodeSigns{Names: []string{"docker-desktop"}, ProviderIDs: []string{"kind://docker/desktop/"}},
		WayIn: "Docker Desktop forwards ports to localhost; the node's own address is inside its virtual machine.",
	},
	{
		Name:  "kind",
		Nodes: NodeSigns{Names: []string{"kind-control-plane"}, ProviderIDs: []string{"kind://"}},
		WayIn: "Map the port with extraPortMappings when you create the cluster.",
	},
	{
		Name:  "k3d",
		Nodes: NodeSigns{Names: []string{"k3d-*"}},
		WayIn: "Publish the port with k3d cluster edit --port-add.",
	},
	{
		Name:  "minikube",
		Nodes: NodeSigns{Names: []string{"minikube"}, Labels: []string{"minikube.k8s.io/name"}},
		WayIn: "Get a URL that works from minikube service --url.",
	},
	{
		Name:  "k3s",
		Nodes: NodeSigns{ProviderIDs: []string{"k3s://"}},
	},
	{
		Name:  "RKE2",
		Nodes: NodeSigns{ProviderIDs: []string{"rke2://"}},
	},
}
