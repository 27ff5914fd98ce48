//go:build !linux

package netlink

import (
	"errors"
	"io"
)

func unsupported(io.Writer) error { return errors.ErrUnsupported }

// Only Linux has netlink.
var Ruleset, Links, Neighbours, FDB = unsupported, unsupported, unsupported, unsupported

// Routes fails.
func Routes(bool) func(io.Writer) error { return unsupported }

// Rules fails.
func Rules(bool) func(io.Writer) error { return unsupported }
