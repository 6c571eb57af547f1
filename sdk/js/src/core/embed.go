// Package core embeds the resuming JavaScript client that lies under both the
// live page and the npm package. The page loads these files as they are, so
// they are plain JavaScript with JSDoc types, and import nothing from outside
// this folder.
package core

import "embed"

// Files holds the client's modules.
//
//go:embed *.js
var Files embed.FS
