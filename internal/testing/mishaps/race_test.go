//go:build race

package mishaps

// quickShare is the number of sequences without -long, under the race detector.
const quickShare = 20
