package rules

// WithSockets returns the host with other listening sockets, as after a program
// has opened or closed some. Whether they are all that it has stays as it was.
func (h *Host) WithSockets(sockets []Socket) *Host {
	edited := h.withOnly(h.tables)
	edited.sockets = sockets
	return edited
}
