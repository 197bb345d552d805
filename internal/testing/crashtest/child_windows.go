package crashtest

import "errors"

// Pause is not possible on Windows.
func (c *Child) Pause() error { return errors.ErrUnsupported }

// Resume is not possible on Windows.
func (c *Child) Resume() error { return errors.ErrUnsupported }
