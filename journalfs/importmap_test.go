package journalfs_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fsjournal/fsjournal/journalfs"
)

func TestMapBuildsFieldsFromColumns(t *testing.T) {
	opts := journalfs.ImportOptions{Zone: time.FixedZone("", 3600), Map: map[string]string{
		"key": "{{{Order}}}:{status}", "member": "customer:{Customer.Name}", "verb": "order.{Status}", "object": "coupon:{Coupon}",
		"occurred_at": "{Day} {Time}", "quantity": "{Total*100}",
		"context.zip": `"{Zip}"`, "context.order": "{Order}", "context.gift": "{Gift}", "context.shop": "north",
	}}
	want := model{}.record(
		journalfs.Activity{
			Key: "{7}:Partly%20Paid", Member: "customer:Zoë Lee", Verb: "order.partly_paid", Object: "coupon:X", Quantity: 165990,
			Context:    journalfs.Context{"zip": "10115", "order": int64(7), "gift": true, "shop": "north"},
			OccurredAt: time.Date(2026, 3, 2, 8, 58, 0, 0, time.UTC),
		},
		journalfs.Activity{
			Key: "{008}:on-hold", Member: "customer:Bo", Verb: "order.on_hold", Quantity: 500,
			Context: journalfs.Context{"order": "008", "shop": "north"}, OccurredAt: time.Date(2026, 3, 3, 10, 0, 0, 0, time.UTC),
		},
	).entries
	for _, text := range []string{
		"Orders in March\n\nOrder;customer.name;Status;Coupon;Day;Time;Total;Zip;Gift;Member;Notes\n" +
			"7;Zoë Lee;Partly Paid;X;2026-03-02;09:58;1.659,90 €;10115;true;yes;\"a\nb\"\n008;Bo;on-hold;;2026-03-03;10:00Z;5;;;no\n",
		`{"order":7,"customer":{"id":1,"name":"Zoë Lee"},"status":"Partly Paid","coupon":"X","day":"2026-03-02","time":"09:58","total":1659.9,"zip":10115,"gift":true,"lines":[{}]}
{"order":"008","customer":{"name":"Bo"},"status":"on-hold","coupon":null,"day":"2026-03-03","time":"10:00Z","total":"$5.00"}`,
	} {
		f := fresh(t)
		_, refusals := f.importText(text, opts)
		assert.Empty(t, refusals)
		assert.Equal(t, want, f.all())
		report, _ := f.importText(text, opts)
		assert.Equal(t, journalfs.ImportReport{Duplicate: 2}, report)
	}
}

func TestFieldsWithoutAMapKeepTheirColumns(t *testing.T) {
	f := fresh(t)
	_, refusals := f.importText("key,member,verb,quantity,context,occurred_at,note\n"+`a,44,v,3,"{""n"":1}",2026-01-02,hi`+"\n"+`b,45,v,4,"{""n"":1}",2026-01-02,`,
		journalfs.ImportOptions{Map: map[string]string{"member": "user:{member}", "context.note": "{note}"}})
	assert.Empty(t, refusals)
	day := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, model{}.record(
		journalfs.Activity{Key: "a", Member: "user:44", Verb: "v", Quantity: 3, Context: journalfs.Context{"n": int64(1), "note": "hi"}, OccurredAt: day},
		journalfs.Activity{Key: "b", Member: "user:45", Verb: "v", Quantity: 4, Context: journalfs.Context{"n": int64(1)}, OccurredAt: day},
	).entries, f.all())
}

func withMap(more map[string]string) journalfs.ImportOptions {
	templates := map[string]string{"key": "k:{id}", "member": "m:1", "verb": "v", "occurred_at": "2026-01-02"}
	maps.Copy(templates, more)
	return journalfs.ImportOptions{Map: templates}
}

func TestAmountsAreScaledExactlyOrRefused(t *testing.T) {
	for amount, want := range map[string]any{
		"12": int64(1200), "0.5": int64(50), "19.99": int64(1999), "1,234.50": int64(123450), "1 234,5": int64(123450),
		"£1,234,567": int64(123456700), "-3.20": int64(-320), "4.9900": int64(499), "0.120": int64(12),
		"1,234": "ambiguous", "0.125": "more than 2 decimals", "1.2.3": "not a number", "free": "not a number",
		"1.2E+08": "scientific notation", "99999999999999999": "not a number", "--1": "not a number",
	} {
		f := fresh(t)
		_, refusals := f.importText("id;sum\n1;"+amount, withMap(map[string]string{"context.cents": "{sum*100}"}))
		if why, refused := want.(string); refused {
			assert.Contains(t, strings.Join(refusals, ""), why, amount)
		} else if assert.Empty(t, refusals, amount) {
			assert.Equal(t, want, f.all()[0].Context["cents"], amount)
		}
	}
}

func TestMappedRowsAreRefusedRatherThanMerged(t *testing.T) {
	for row, why := range map[string]string{
		",paid,recorded": `"id" is empty`, "NULL,paid,recorded": `"id" is empty`, "6.63424E+12,paid,recorded": "rounded", "1,paid,erasure": "kind:",
	} {
		_, refusals := fresh(t).importText("id,status,type\n"+row, withMap(map[string]string{"key": "{id}:{status}", "kind": "{type}"}))
		assert.Contains(t, strings.Join(refusals, ""), why)
	}
}

func TestMistakesInAMapImportNothing(t *testing.T) {
	f := fresh(t)
	importWith := func(text, field, template string) error {
		_, err := f.Import(t.Context(), strings.NewReader(text), new(withMap(map[string]string{field: template})))
		return err
	}
	const csv, json = "id,city\n1,Gent\n", `{"id":1,"city":"Gent"}`
	for field, template := range map[string]string{
		"membr": "m:1", "context.City": "{city}", "object": "o:{city", "member": "m:{}", "key": "id", "idempotency_key": "{id}",
	} {
		require.ErrorIs(t, importWith(csv, field, template), journalfs.ErrInvalidArgument, field)
	}
	for _, text := range []string{csv, json} {
		require.ErrorIs(t, importWith(text, "context.city", "{ctiy}"), journalfs.ErrMissingColumn)
	}
	require.ErrorContains(t, importWith("id,city,city\n1,a,b\n", "object", "o:{city}"), "twice")
	require.ErrorContains(t, importWith("kind,id,key\nerasure,,00:00\n", "object", "o:1"), "digests")
	assert.Empty(t, f.all())
}

func TestAMappedQuantityIsNeverMadeUp(t *testing.T) {
	for _, text := range []string{"id,sum\n1,\n2,3", "id,sum\n1,NULL\n2,3", `{"id":1}` + "\n" + `{"id":2,"sum":3}`} {
		report, refusals := fresh(t).importText(text, withMap(map[string]string{"quantity": "{sum*100}"}))
		require.Equal(t, journalfs.ImportReport{New: 1, Refused: 1}, report)
		assert.Contains(t, refusals[0], `quantity: the column "sum" is empty`)
	}
}

func TestMappedBooleansAreReadAsSpreadsheetsWriteThem(t *testing.T) {
	f := fresh(t)
	f.importText("id,a,b\n1,TRUE,False", withMap(map[string]string{"context.a": "{a}", "context.b": "{b}", "context.text": `"{a}"`}))
	assert.Equal(t, journalfs.Context{"a": true, "b": false, "text": "TRUE"}, f.all()[0].Context)
}

func TestOnlyAContextTakesAJSONObject(t *testing.T) {
	const text = `{"customer":{"id":44},"id":1}` + "\n" + `{"customer":[44],"id":2}`
	report, refusals := fresh(t).importText(text, withMap(map[string]string{"member": "customer:{customer}"}))
	require.Equal(t, journalfs.ImportReport{Refused: 2}, report)
	assert.Contains(t, refusals[0], `member: the column "customer" holds an object or an array`)

	f := fresh(t)
	f.importText(text, withMap(map[string]string{"context": "{customer}"}))
	assert.Equal(t, journalfs.Context{"id": int64(44)}, f.all()[0].Context)
}
