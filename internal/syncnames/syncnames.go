// Package syncnames has the names under which sync keeps its state and its conflicts.
// A purge needs them as well as sync does. It does no I/O.
package syncnames

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/fsjournal/fsjournal/keys"
)

const (
	// StateClass holds what sync knows of each key and of each peer.
	StateClass = "fsjournal.sync"
	// ConflictClass holds the losers of conflicts.
	ConflictClass = "fsjournal.conflicts"
	// PurgeFolder is the folder of StateClass for the purges that sync has yet to record.
	// Each of its keys holds an [ID] a line, in hexadecimal, or the result of [WholeClass].
	PurgeFolder = "purged/"
)

// The sizes of the hashes in an [ID]: a folder's, and the key's.
const (
	folderHash = 8
	HashSize   = 16
)

// ID stands for a key without holding its name. It is the class, a slash, a hash of each
// folder that leads to the key, and a hash of the key.
type ID string

// Of returns a key's ID.
func Of(class, key string) ID {
	var text, id [128]byte
	path := append(append(append(text[:0], class...), '/'), key...)
	sum := sha256.Sum256(path)
	return ID(append(appendFolder(id[:0], path, len(class)+1), sum[:HashSize]...))
}

// Folder returns the start of the ID of every key in the folder that a key or a prefix lies in.
func Folder(class, prefix string) string {
	return string(appendFolder(nil, []byte(class+"/"+prefix), len(class)+1))
}

func appendFolder(id, path []byte, keyStart int) []byte {
	id = append(id, path[:keyStart]...)
	for i := keyStart; i < len(path); i++ {
		if path[i] == '/' {
			sum := sha256.Sum256(path[:i+1])
			id = append(id, sum[:folderHash]...)
		}
	}
	return id
}

// WholeClass stands for all of a class in the note of a purge of its history.
func WholeClass(class string) ID { return ID(class + "/") }

// Hash is the end of an [ID], which is enough to tell the keys of a class apart.
type Hash string

// Hash returns the hash of the key itself.
func (id ID) Hash() Hash { return Hash(id[len(id)-HashSize:]) }

// Class returns the key's class.
func (id ID) Class() string {
	class, _, _ := strings.Cut(string(id), "/")
	return class
}

// Valid reports whether some key could have the ID.
func (id ID) Valid() bool {
	class, hashes, _ := strings.Cut(string(id), "/")
	folders := len(hashes) - HashSize
	return keys.CheckClass(class) == nil && folders >= 0 && folders%folderHash == 0 && folders/folderHash < keys.MaxSegments
}

// ConflictPrefix returns the start of the keys of ConflictClass that concern the key.
func (id ID) ConflictPrefix() string {
	return hex.EncodeToString([]byte(id.Hash())) + "-"
}
