package simfs

import "slices"

// BlockSize is the unit in which a disk's space is given out.
const BlockSize = 4096

func blocksFor(size int64) int64 { return (size + BlockSize - 1) / BlockSize }

// content is a file's bytes. Blocks are never changed in place, so copies of a
// disk share them. Bytes past the end of a short block are zeros.
type content struct {
	size   int64
	blocks [][]byte
}

func (c *content) clone() content { return content{c.size, slices.Clone(c.blocks)} }

// read fills as much of p as lies within the content, and returns how much.
func (c *content) read(p []byte, off int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-off))]
	for rest := p; len(rest) > 0; {
		block, at := c.blocks[off/BlockSize], int(off%BlockSize)
		span := min(len(rest), BlockSize-at)
		clear(rest[copy(rest[:span], block[min(at, len(block)):]):span])
		rest, off = rest[span:], off+int64(span)
	}
	return len(p)
}

// write may keep p, which must not change afterwards.
func (c *content) write(p []byte, off int64) {
	c.resize(max(c.size, off+int64(len(p))))
	for len(p) > 0 {
		old, at := c.blocks[off/BlockSize], int(off%BlockSize)
		span := min(len(p), BlockSize-at)
		block := p[:span]
		if at > 0 || span < len(old) {
			block = make([]byte, max(len(old), at+span))
			copy(block, old)
			copy(block[at:], p[:span])
		}
		c.blocks[off/BlockSize] = block
		p, off = p[span:], off+int64(span)
	}
}

func (c *content) resize(size int64) {
	count := int(blocksFor(size))
	if size >= c.size {
		c.blocks = append(c.blocks, make([][]byte, count-len(c.blocks))...)
	} else {
		c.blocks = c.blocks[:count]
		if size%BlockSize > 0 {
			last := &c.blocks[count-1]
			*last = (*last)[:min(len(*last), int(size%BlockSize))]
		}
	}
	c.size = size
}

// edit is a write of data at off or, with no data, a truncation to off.
type edit struct {
	off  int64
	data []byte
}

func (c *content) apply(edits ...edit) {
	for _, e := range edits {
		if e.data == nil {
			c.resize(e.off)
		} else {
			c.write(e.data, e.off)
		}
	}
}
