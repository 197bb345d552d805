//go:build !linux && !darwin && !freebsd

package vfs

import "errors"

func (f *osFile) Attr() ([]byte, error) { return nil, errors.ErrUnsupported }
func (f *osFile) SetAttr([]byte) error  { return errors.ErrUnsupported }
