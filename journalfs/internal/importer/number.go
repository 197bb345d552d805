package importer

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/fsjournal/fsjournal/journalfs/internal/entry"
)

var (
	groupedOrDecimal = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	wholeNumber      = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(?:[ '’\x{a0}\x{202f}]\d{3})+)(?:[.,]0+)?$|^([1-9]\d{0,2}(?:,\d{3})+)(?:\.0+)?$|^([1-9]\d{0,2}(?:\.\d{3})+)(?:,0+)?$`)
	scientific       = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	nonDigits        = regexp.MustCompile(`\D`)
)

// parseInt reads a whole number, even as spreadsheets format it: 42.00, 4.2E+01, 1,234,567.
func parseInt(part, text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	text = strings.TrimSpace(text)
	if groupedOrDecimal.MatchString(text) {
		return 0, entry.Invalid(part, "%q is ambiguous: its mark may set off thousands or decimals; write digits only", text)
	}
	if m := scientific.FindStringSubmatch(text); m != nil {
		places, _ := strconv.Atoi(m[3])
		if places > len(m[2]) {
			return 0, entry.Invalid(part, "%q may have been rounded; write all its digits", text)
		}
		if strings.Trim(m[2][places:], "0") == "" {
			text = m[1] + m[2][:places]
		}
	}
	if m := wholeNumber.FindStringSubmatch(text); m != nil {
		if n, err := strconv.ParseInt(nonDigits.ReplaceAllString(m[1]+m[2]+m[3], ""), 10, 64); err == nil {
			return n, nil
		}
	}
	return 0, entry.Invalid(part, "%.40q is not a whole number in plain digits", text)
}

// parseScaled reads an amount such as $1,659.95, and moves its decimal mark to the right. It never rounds.
func parseScaled(part, text string, places int) (int64, error) {
	amount := strings.TrimFunc(text, func(r rune) bool { return unicode.Is(unicode.Sc, r) || unicode.IsSpace(r) })
	amount, negative := strings.CutPrefix(amount, "-")
	whole, err := parseInt(part, amount)
	if err != nil && scientific.MatchString(amount) {
		return 0, entry.Invalid(part, "%.40q is in scientific notation, and may have been rounded; write all its digits", text)
	}
	decimals := ""
	if mark := strings.LastIndexAny(amount, ".,"); err != nil && mark >= 0 && !groupedOrDecimal.MatchString(amount) {
		whole, err = parseInt(part, amount[:mark+1]+"0")
		decimals = strings.TrimRight(amount[mark+1:], "0")
	}
	if groupedOrDecimal.MatchString(amount) {
		return 0, err
	}
	if len(decimals) > places && !nonDigits.MatchString(decimals) {
		return 0, entry.Invalid(part, "%.40q has more than %d decimals", text, places)
	}
	n, badDigits := strconv.ParseUint(strconv.FormatInt(whole, 10)+decimals+strings.Repeat("0", max(0, places-len(decimals))), 10, 63)
	if err != nil || badDigits != nil {
		return 0, entry.Invalid(part, "%.40q is not a number", text)
	}
	if negative {
		return -int64(n), nil
	}
	return int64(n), nil
}

var roundedNumber = regexp.MustCompile(`^\d(?:[.,]\d+)?E\+\d{2,3}$`)

// checkNotRounded refuses an identifier that a spreadsheet has taken for a number, and cut to its first digits.
func checkNotRounded(part, text string) error {
	if strings.Contains(text, "E+") && roundedNumber.MatchString(text) {
		return entry.Invalid(part, "%q is a number that a spreadsheet has rounded; use the file from before it was saved there", text)
	}
	return nil
}
