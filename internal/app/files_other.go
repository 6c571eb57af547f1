//go:build !unix

package app

import "math"

func maxOpenFiles() int { return math.MaxInt32 }
