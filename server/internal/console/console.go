// Package console serves the web console.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed assets
var assets embed.FS

// Handler serves the console's files.
func Handler() http.Handler {
	files, _ := fs.Sub(assets, "assets")
	return http.FileServerFS(files)
}
