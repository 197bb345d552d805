package writer

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
	"github.com/fsjournal/fsjournal/journalfs/internal/segment"
	"github.com/fsjournal/fsjournal/persist"
)

// Packer moves entries into packs and rewrites packs.
type Packer struct {
	*segment.Store
	reserved   atomic.Int64 // the bytes that keepReserve last asked for
	packingDue chan struct{}
}

// packRecent adds recent files' entries to a pack, and their removal to a batch.
func (pk *Packer) packRecent(b *persist.Batch, files []*segment.RecentFile, add func(*entry.Entry)) {
	for _, r := range files {
		for i := range r.Entries {
			add(&r.Entries[i])
		}
		b.Delete(pk.Class, r.Key, persist.Deferred())
	}
}

// storePacks adds packs to a batch and returns their rows for the manifest.
func (pk *Packer) storePacks(b *persist.Batch, packs []segment.BuiltPack, opts ...persist.WriteOption) []segment.PackInfo {
	infos := make([]segment.PackInfo, len(packs))
	for i, p := range packs {
		// The pack goes first, because an index older than its pack is not trusted.
		// Passing readers stops the batch from copying the data.
		b.Store(pk.Class, segment.PacksFolder+p.Name, bytes.NewReader(p.Lines), append(opts, persist.Ext(segment.LinesExt))...)
		b.Store(pk.Class, segment.IndexFolder+p.Name, bytes.NewReader(p.Index), persist.Ext(segment.IndexExt))
		infos[i] = p.PackInfo
	}
	return infos
}

func (pk *Packer) deletePack(b *persist.Batch, p *segment.Pack) {
	b.Delete(pk.Class, p.Key())
	b.Delete(pk.Class, p.IndexKey())
}

// checkLatest makes a batch fail if anything was written after v.
func (pk *Packer) checkLatest(b *persist.Batch, v *segment.View, opts ...persist.WriteOption) {
	// The next file may be absent because packing deleted it, so check the manifest too.
	b.Check(pk.Class, segment.ManifestKey, append(opts, persist.IfVersion(v.ManifestFile.Version))...)
	b.Check(pk.Class, segment.RecentKey(v.Last()+1), persist.IfAbsent())
	if newest := v.Newest(); newest != nil {
		b.Check(pk.Class, newest.Key, persist.IfVersion(newest.Version))
	}
}

// ignoreLostRace returns nil if a commit on v failed only because another writer came first.
func (pk *Packer) ignoreLostRace(ctx context.Context, v *segment.View, failure error) error {
	conflict, ok := errors.AsType[*persist.ConflictError](failure)
	if !ok || conflict.Class != pk.Class {
		return failure
	}
	for _, look := range []func(context.Context) (*segment.View, error){pk.Refresh, pk.Reload} {
		now, err := look(ctx)
		if err != nil || !now.SameFiles(v) {
			return err
		}
	}
	return failure
}

func (pk *Packer) storeManifest(b *persist.Batch, m segment.Manifest, opts ...persist.WriteOption) error {
	if m.Packs == nil {
		m.Packs = []segment.PackInfo{}
	}
	return pk.StoreJSON(b, segment.ManifestKey, &m, opts...)
}
