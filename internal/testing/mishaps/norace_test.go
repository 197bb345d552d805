//go:build !race

package mishaps

// quickShare is the number of sequences without -long.
const quickShare = 300
