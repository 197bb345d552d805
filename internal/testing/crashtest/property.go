package crashtest

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Property runs a rapid check from [Seed], as often as [Scale] says. Rapid's
// settings are global, so the test must not be parallel.
func Property(t *testing.T, short, long int, check func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{
		"rapid.seed":       strconv.FormatUint(Seed(), 10),
		"rapid.checks":     strconv.Itoa(Scale(short, long)),
		"rapid.nofailfile": "true",
	} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
			defer f.Value.Set(f.DefValue) //nolint:errcheck // a flag accepts its default
		}
	}
	rapid.Check(t, check)
}
