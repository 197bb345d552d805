//go:build !race

package reliability

const raceShare = 1
