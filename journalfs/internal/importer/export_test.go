package importer

import "io"

// ReadRows lets tests read a file without a journal.
func ReadRows(r io.Reader, opts *Options, fn rowFunc) error {
	d, err := newRowDecoder(opts)
	if err != nil {
		return err
	}
	return readRows(r, d, fn)
}
