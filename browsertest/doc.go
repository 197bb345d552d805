// Package browsertest tests "fsjournal ui" and the example wiki in Chromium.
//
// It is a module of its own, so that users of the library do not depend on a browser's driver.
// The tests build both programs, and run them on loopback. They take the chromium on PATH, or
// the program that $CHROMIUM names.
//
//	go test -count=1 . -screenshots /tmp/shots
//
// also saves a picture of every page, at both sizes and in both color schemes.
package browsertest
