package diag

import (
	"embed"
	"io/fs"
)

//go:embed demo
var demo embed.FS

// Demo returns a recording of a real three-node cluster, on one node of which
// Docker has set the FORWARD policy to DROP.
func Demo() Input {
	files, _ := fs.Sub(demo, "demo") // fails only for an invalid path
	return Input{Path: "demo", FS: files}
}
