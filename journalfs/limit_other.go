//go:build !unix

package journalfs

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() int { return ampleDescriptors }
