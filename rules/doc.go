// Package rules models how one Linux host handles packets: netfilter in all
// its backends, conntrack, routing, bridges and IPVS. It knows nothing of
// Kubernetes.
//
// A Reader turns the output of ordinary tools into dumps, NewHost joins the
// dumps of one host, and a Session takes the packets of one connection through it.
package rules
