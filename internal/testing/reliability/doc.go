// Package reliability holds the tests that no acknowledged write is ever lost.
// They use the store's public API alone; docs/reliability.md describes them.
package reliability
