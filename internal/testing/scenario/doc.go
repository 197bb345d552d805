// Package scenario has only tests. In them, real processes use the store, the
// journal and the queue together, as applications would.
package scenario
