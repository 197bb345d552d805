package listing

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/fsjournal/fsjournal/internal/disk"
	"github.com/fsjournal/fsjournal/internal/vfs"
)

var (
	errStale     = errors.New("the folder has changed since its listing was stored")
	errOtherBoot = errors.New("the listing is from before the machine started")
)

const (
	removedBit   = 1 << 15
	maxDeltaSize = 32 << 20
)

// header starts a listing's file. The table follows it, and then the delta.
type header struct {
	Checksum      uint32 // of the rest
	Boot, Folder  digest
	Seed, Blocks  uint32
	DeltaSize     uint32
	DeltaChecksum uint32
}

type digest [16]byte

func digestOf(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest(sum[:16])
}

// bootDigest also covers the file's format. A power cut can keep a folder's stat and lose its names,
// or the reverse, so no listing outlives the boot.
func bootDigest(d *disk.Dir) digest { return digestOf([]byte("listing 1 " + d.FS.BootID())) }

func folderDigest(id disk.Folder, info vfs.Info) digest {
	return digestOf(fmt.Appendf(nil, "%d %d %d %d %s/%s", info.ID.Device, info.ID.Inode, info.ChangeTime, info.ModTime, id.Class, id.Prefix))
}

func (h header) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // it has a fixed size
	binary.LittleEndian.PutUint32(data, crc32.Checksum(data[4:], castagnoli))
	return data
}

func readHeader(d *disk.Dir, file vfs.File) (h header, err error) {
	data := make([]byte, binary.Size(h))
	if _, err := file.ReadAt(data, 0); err != nil {
		return h, err
	}
	if _, err := binary.Decode(data, binary.LittleEndian, &h); err != nil || !bytes.Equal(h.encode(), data) {
		return h, errDamaged
	}
	if h.Boot != bootDigest(d) {
		return h, errOtherBoot
	}
	return h, nil
}

// read returns the listing in a file, if that was stored for a folder with this stat. It takes over the file.
func read(d *disk.Dir, file vfs.File, id disk.Folder, info vfs.Info) (l *Listing, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, file.Close())
		}
	}()
	h, err := readHeader(d, file)
	if err != nil {
		return nil, err
	} else if h.Folder != folderDigest(id, info) {
		return nil, errStale
	}
	if stat, err := file.Stat(); err != nil || h.DeltaSize > maxDeltaSize || int64(h.Blocks) > stat.Size/blockSize {
		return nil, errors.Join(errDamaged, err)
	}
	data := make([]byte, h.DeltaSize)
	if _, err := file.ReadAt(data, offsetOf(int(h.Blocks))); len(data) > 0 && err != nil || crc32.Checksum(data, castagnoli) != h.DeltaChecksum {
		return nil, errStale // its writer may be at work
	}
	delta, err := decodeDelta(string(data))
	if err != nil {
		return nil, err
	}
	return &Listing{newTable(file, h.Seed, int(h.Blocks)), delta}, nil
}

func decodeDelta(text string) ([]change, error) {
	delta := make([]change, 0, len(text)/24)
	for len(text) >= 2 {
		size := block(text).uint16(0)
		end := 2 + size&^removedBit
		if end == 2 || end > len(text) {
			break
		}
		delta, text = append(delta, change{record(text[2:end]), size&removedBit != 0}), text[end:]
	}
	if text != "" {
		return nil, errDamaged
	}
	return delta, nil
}

// store completes the file that holds a listing's table, for a folder with this stat. A reader that
// comes meanwhile finds a wrong checksum.
func (l *Listing) store(d *disk.Dir, file vfs.File, id disk.Folder, info vfs.Info) error {
	var data []byte
	for _, c := range l.delta {
		size := uint16(len(c.record))
		if c.removed {
			size |= removedBit
		}
		data = append(binary.LittleEndian.AppendUint16(data, size), c.record...)
	}
	h := header{
		Boot: bootDigest(d), Folder: folderDigest(id, info), Seed: l.table.seed, Blocks: uint32(len(l.table.firsts)),
		DeltaSize: uint32(len(data)), DeltaChecksum: crc32.Checksum(data, castagnoli),
	}
	end := offsetOf(len(l.table.firsts))
	if _, err := file.WriteAt(data, end); err != nil {
		return err
	}
	if err := file.Truncate(end + int64(len(data))); err != nil {
		return err
	}
	_, err := file.WriteAt(h.encode(), 0)
	return err
}
