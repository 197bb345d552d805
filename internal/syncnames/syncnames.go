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
	// Each of its keys holds an [ID] a line, in hexadecimal.
	PurgeFolder = "purged/"
)

// The sizes of the hashes in an [ID].
const (
	folderHash = 8
	keyHash    = 16
)

// ID stands for a key without holding its name. It is the class, a slash, a hash of each
// folder that leads to the key, and a hash of the key.
type ID string

// Of returns a key's ID.
func Of(class, key string) ID {
	sum := sha256.Sum256([]byte(class + "/" + key))
	return ID(Folder(class, key) + string(sum[:keyHash]))
}

// Folder returns the start of the ID of every key in the folder that a key or a prefix lies in.
func Folder(class, prefix string) string {
	id := class + "/"
	for i := range len(prefix) {
		if prefix[i] == '/' {
			sum := sha256.Sum256([]byte(class + "/" + prefix[:i+1]))
			id += string(sum[:folderHash])
		}
	}
	return id
}

// Class returns the key's class.
func (id ID) Class() string {
	class, _, _ := strings.Cut(string(id), "/")
	return class
}

// Valid reports whether some key could have the ID.
func (id ID) Valid() bool {
	class, hashes, _ := strings.Cut(string(id), "/")
	folders := len(hashes) - keyHash
	return keys.CheckClass(class) == nil && folders >= 0 && folders%folderHash == 0 && folders/folderHash < keys.MaxSegments
}

// ConflictPrefix returns the start of the keys of ConflictClass that concern the key.
func (id ID) ConflictPrefix() string {
	return hex.EncodeToString([]byte(id[len(id)-keyHash:])) + "-"
}
