// Package netlink asks the kernel itself, for a host that lacks ip or a working
// nft. It writes the JSON that those tools would, so that it needs no reader of
// its own. What it does not understand it writes as unknown, in its place.
package netlink
