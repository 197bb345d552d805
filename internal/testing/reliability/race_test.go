//go:build race

package reliability

// raceShare shrinks the short form by as much as the race detector slows it.
const raceShare = 0.15
