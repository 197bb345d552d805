package persist_test

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsjournal/fsjournal/persist"
)

// The README shows this program.
func Example() {
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		log.Fatal(err)
	}
	db, err := persist.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	defer db.Close()

	ctx := context.Background()
	if _, err := db.Store(ctx, "pages", "Help/Editing", "Be bold."); err != nil {
		log.Fatal(err)
	}
	page, err := db.Get(ctx, "pages", "Help/Editing")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s.%s: %s\n", page.Key, page.Ext, page.Data)
	// Output: Help/Editing.txt: Be bold.
}

// The other examples leave out error handling, and use these.

var ctx = context.Background()

func tempStore(opts *persist.Options) (db *persist.DB, dir string, done func()) {
	parent, _ := os.MkdirTemp("", "example")
	dir = filepath.Join(parent, "store")
	db, _ = persist.Open(dir, opts)
	return db, dir, func() {
		db.Close()
		os.RemoveAll(parent)
	}
}

func ExampleDB_Update() {
	db, _, done := tempStore(&persist.Options{JSON: true})
	defer done()

	for range 3 { // safe from any number of goroutines and processes
		db.Update(ctx, "counters", "visits", func(o persist.Object) (any, error) {
			if !o.Exists() {
				return 1, nil
			}
			var n int
			err := o.Decode(&n)
			return n + 1, err
		})
	}
	visits, _ := db.Get(ctx, "counters", "visits")
	fmt.Printf("%s", visits.Data)
	// Output: 3
}

func ExampleDB_Commit() {
	db, _, done := tempStore(nil)
	defer done()
	read, _ := db.Store(ctx, "stock", "lamp", 1)

	for _, order := range []string{"A17", "B99"} {
		var b persist.Batch
		b.Store("stock", "lamp", 0, persist.IfVersion(read))
		b.Store("orders", order, "one lamp")
		_, err := db.Commit(ctx, &b)
		fmt.Println(order, "conflict:", errors.Is(err, persist.ErrConflict))
	}
	// Output:
	// A17 conflict: false
	// B99 conflict: true
}

func ExampleDB_StoreTree() {
	db, _, done := tempStore(nil)
	defer done()

	db.StoreTree(ctx, "config", "box", map[string]any{"name": "edge-1", "net": map[string]any{"port": 80}})
	db.Store(ctx, "config", "box/net/port", 8080) // one small file
	db.RenameTree(ctx, "config", "box", "edge")

	for child := range db.Children(ctx, "config", "edge") {
		fmt.Println(child.Name, child.Folder)
	}
	fmt.Println(db.GetTree(ctx, "config", "edge"))
	// Output:
	// name false
	// net true
	// map[name:edge-1 net:map[port:8080]] <nil>
}

func ExampleTable() {
	db, _, done := tempStore(nil)
	defer done()

	type Article struct{ Title, Body string }
	articles, _ := persist.NewTable(db, &persist.TableOptions[Article]{Index: func(a Article) string { return a.Title }})
	articles.Store(ctx, "17", Article{"Tea", "Warm the pot."})

	row, _ := articles.Lookup(ctx, "Tea")
	fmt.Println(row.Class, row.Key, row.Value.Body)
	// Output: Article 17 Warm the pot.
}

func ExampleDB_Watch() {
	db, _, done := tempStore(nil)
	defer done()

	changes := db.Watch(ctx, "orders", "", persist.Version{})
	db.Store(ctx, "orders", "A17", "paid") // in any process
	db.Delete(ctx, "orders", "A17")

	for change, err := range changes {
		fmt.Println(change.Key, change.Ext)
		if err != nil || change.Deleted() {
			break
		}
	}
	// Output:
	// A17 txt
	// A17 deleted
}

func ExampleDB_Open() {
	db, _, done := tempStore(nil)
	defer done()
	db.Store(ctx, "films", "intro", strings.NewReader("any size at all"), persist.Ext("mp4"))

	film, _ := db.Open(ctx, "films", "intro")
	defer film.Close()
	film.Seek(-6, io.SeekEnd)
	io.Copy(os.Stdout, film)
	// Output: at all
}

func ExampleDB_FS() {
	db, _, done := tempStore(nil)
	defer done()
	db.Store(ctx, "site", "mail/hello.html", "<p>Hello, {{.}}</p>")

	page, _ := template.ParseFS(db.FS("site"), "mail/*.html")
	page.Execute(os.Stdout, "you & yours")
	// Output: <p>Hello, you &amp; yours</p>
}

func ExampleDB_SetRetention() {
	now := time.Now()
	db, _, done := tempStore(&persist.Options{NoGC: true, Clock: func() time.Time { return now }})
	defer done()

	db.SetRetention(ctx, "sessions", persist.Retention{Expire: time.Hour})
	db.Store(ctx, "sessions", "a1", "member:44")
	now = now.Add(2 * time.Hour)

	_, err := db.Get(ctx, "sessions", "a1")
	report, _ := db.GC(ctx)
	fmt.Println(err, "-", report.Versions, "removed")
	// Output: sessions/a1: not found - 1 removed
}

func ExampleDB_Revert() {
	db, _, done := tempStore(&persist.Options{Retention: map[string]persist.Retention{"pages": {All: true}}})
	defer done()
	good, _ := db.Store(ctx, "pages", "Home", "Welcome")
	db.Delete(ctx, "pages", "Home")

	for v := range db.Search(ctx, persist.Query{Class: "pages", At: good.Time}) {
		db.Revert(ctx, v.Class, v.Key, v.Time)
	}
	page, _ := db.Get(ctx, "pages", "Home")
	fmt.Printf("%s\n", page.Data)
	// Output: Welcome
}

func ExampleOptions_readOnly() {
	db, dir, done := tempStore(nil)
	defer done()
	reader, _ := persist.Open(dir, &persist.Options{ReadOnly: true})
	defer reader.Close()

	db.Store(ctx, "pages", "Home", "Welcome")
	page, _ := reader.Get(ctx, "pages", "Home")
	_, err := reader.Delete(ctx, "pages", "Home")
	fmt.Printf("%s; %v\n", page.Data, err)
	// Output: Welcome; the store is open read-only
}

func ExampleDB_Backup() {
	db, dir, done := tempStore(nil)
	defer done()
	db.Store(ctx, "pages", "Home", "Welcome")

	db.Backup(ctx, dir+".monday", nil)
	findings, _ := persist.Check(ctx, dir+".monday", nil)
	copied, _ := persist.Restore(ctx, dir+".monday", dir+".restored", nil)
	fmt.Println(len(findings), "findings;", copied.Files, "file")
	// Output: 0 findings; 1 file
}

func ExampleDB_Export() {
	db, dir, done := tempStore(nil)
	defer done()
	db.Store(ctx, "site", "css/main.css", "h1 {}")

	db.Export(ctx, persist.Query{Class: "site"}, dir+".tree", nil)
	db.Import(ctx, "copy", dir+".tree", nil)
	stats, _ := db.Stats(ctx)
	for _, class := range stats {
		fmt.Println(class.Class, class.Keys, class.Bytes)
	}
	// Output:
	// copy 1 5
	// site 1 5
}
