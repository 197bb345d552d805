package replica_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/fsjournal/fsjournal/persist"
	"github.com/fsjournal/fsjournal/persist/replica"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sync")
	defer os.RemoveAll(dir)
	office, _ := persist.Open(filepath.Join(dir, "office"), nil)
	defer office.Close()
	till, _ := persist.Open(filepath.Join(dir, "till"), nil)
	defer till.Close()
	office.Store(ctx, "prices", "tea", "2.50")
	till.Store(ctx, "sales", "till1/1", "tea")

	// Prices go down, and sales go up.
	server := httptest.NewTLSServer(replica.New(office, nil).Handler(func(r *http.Request) replica.Access {
		if r.Header.Get("Authorization") != "Bearer the-token-of-till1" {
			return replica.Access{}
		}
		return replica.Access{Read: replica.Only("prices"), Write: replica.Only("sales/till1/")}
	}))
	defer server.Close()

	conn, _ := replica.Dial(ctx, server.Client(), server.URL, http.Header{"Authorization": {"Bearer the-token-of-till1"}})
	defer conn.Close()
	report, err := replica.New(till, nil).Sync(ctx, conn, nil)
	fmt.Println(report.Sent.Stored, "sent,", report.Received.Stored, "received,", err)
	// Output: 1 sent, 1 received, <nil>
}
