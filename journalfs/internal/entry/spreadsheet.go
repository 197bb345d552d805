package entry

import (
	"regexp"
	"strings"
)

var (
	// Spreadsheets keep a whole number as it is written only while it is short.
	shortInteger = regexp.MustCompile(`^(?:0|[1-9]\d{0,10})$`)
	// They read these as numbers, amounts, dates, times or booleans, and write them back in their own way.
	spreadsheetValue = regexp.MustCompile(`(?i)^(?:true|false|` + figures + `|(?:` + figures + `)?` + month + `(?:` + figures + `)|` + figures + month + `)$`)
)

const (
	marks   = `[-+.,/:%()\p{Sc}]`
	figures = marks + `*\d(?:\d|` + marks + `|[et][-+]?\d|[ap]m)*`
	month   = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)`
)

// SpreadsheetAlters reports whether a spreadsheet would run a cell as a formula, or might save it as a different
// text. It skips leading apostrophes, so that import can always remove the one that export adds.
func SpreadsheetAlters(text string) bool {
	text = strings.TrimLeft(text, "'")
	switch {
	case text == "":
		return false
	case strings.IndexByte("=+-@", text[0]) >= 0:
		return true
	}
	return !shortInteger.MatchString(text) && spreadsheetValue.MatchString(text)
}

// SpreadsheetMaySave reports whether a spreadsheet, in some language, might take a text for a value and save that
// as another text.
func SpreadsheetMaySave(text, saved string) bool {
	return !shortInteger.MatchString(text) && (spreadsheetValue.MatchString(saved) || saved == strings.ToUpper(text))
}
