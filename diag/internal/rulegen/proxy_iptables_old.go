package rulegen

// This file has the rules of kube-proxy's versions before DropsInFilter.

// addExternalWithMarks writes the ways in to which externalTrafficPolicy applies.
func (w *iptablesWriter) addExternalWithMarks(p *iptablesPort) {
	next := p.policyChain(false)
	if p.ExternalPolicyLocal {
		next = p.chain("XLB")
		w.exemptInsideClients(p, next)
		if len(p.LocalEndpoints) > 0 {
			w.nat.add(next, "-j %s", p.policyChain(true))
		} else {
			w.nat.add(next, "%s -j %s", comment("%s has no local endpoints", p.title), kubeMarkDrop)
		}
	}
	w.addOldExternalIPs(p, next)
	w.addOldLoadBalancer(p, next)
	if p.NodePort == 0 {
		return
	}
	if !p.ExternalPolicyLocal {
		w.nat.add(kubeNodePorts, "%s -j %s", p.atNodePort(), kubeMarkMasq)
	}
	w.nat.add(kubeNodePorts, "%s -j %s", p.atNodePort(), next)
}

func (w *iptablesWriter) addOldExternalIPs(p *iptablesPort, next string) {
	if w.Minor < externalIPsHeedPolicy {
		next = p.policyChain(false)
	}
	for _, addr := range w.ofFamily(p.ExternalIPs) {
		match := p.at(addr, "external IP")
		switch {
		case next != p.policyChain(false):
		case w.Minor >= acceptsHealthChecks && w.KnowsPods():
			w.nat.add(kubeServices, "! %s %s -j %s", w.fromPods(), match, kubeMarkMasq)
		default:
			w.nat.add(kubeServices, "%s -j %s", match, kubeMarkMasq)
		}
		if w.Minor >= acceptsHealthChecks {
			w.nat.add(kubeServices, "%s -j %s", match, next)
			continue
		}
		// Pods on a bridge and the node itself get through only if the node holds the address.
		w.nat.add(kubeServices, "%s -m physdev ! --physdev-is-in -m addrtype ! --src-type LOCAL -j %s", match, next)
		w.nat.add(kubeServices, "%s -m addrtype --dst-type LOCAL -j %s", match, next)
	}
}

func (w *iptablesWriter) addOldLoadBalancer(p *iptablesPort, next string) {
	addrs := w.ofFamily(p.LoadBalancerIPs)
	if len(addrs) == 0 {
		return
	}
	firewall, match := p.chain("FW"), comment("%s loadbalancer IP", p.title)
	for _, addr := range addrs {
		w.nat.add(kubeServices, "%s -j %s", p.at(addr, "loadbalancer IP"), firewall)
	}
	if !p.ExternalPolicyLocal {
		w.nat.add(firewall, "%s -j %s", match, kubeMarkMasq)
	}
	allowed := w.allowedSources(p.ServicePort)
	if allowed == nil {
		w.nat.add(firewall, "%s -j %s", match, next)
	}
	w.allow(p, allowed, next)
	w.nat.add(firewall, "%s -j %s", match, kubeMarkDrop)
}
