package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A numberStyle is how a spreadsheet has written the numbers of one file.
type numberStyle struct {
	separator rune
	// mark is the decimal mark, or "" if no number shows it. It was first seen on markLine.
	mark     string
	markLine int
	// mostDecimals is the most digits after the last mark of any figure in so many records.
	mostDecimals, records int
}

var (
	// sheetNumber has the digits with their marks, and the exponent.
	sheetNumber = regexp.MustCompile(`^([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?$`)
	// thousands are whole numbers in groups of three digits.
	thousands = regexp.MustCompile(`^[1-9][0-9]{0,2}((,[0-9]{3})+|(\.[0-9]{3})+)$`)
	// spacedThousands have a separator that is never a decimal mark.
	spacedThousands = regexp.MustCompile(`^[1-9][0-9]{0,2}([ '’\x{a0}\x{202f}][0-9]{3})+([.,][0-9]+)?$`)
	groupSpaces     = strings.NewReplacer(" ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "")
	withoutMarks    = strings.NewReplacer(",", "", ".", "")
	// notFinite is what a test itself prints when a measurement goes wrong.
	notFinite = regexp.MustCompile(`^-?(nan|inf)$`)
)

// splitNumber returns "" for digits if the text is no number.
func splitNumber(text scalar) (digits, exponent string) {
	number := string(text)
	if isDigits(number) {
		return number, ""
	}
	if spacedThousands.MatchString(number) {
		number = groupSpaces.Replace(number)
	}
	parts := sheetNumber.FindStringSubmatch(number)
	if parts == nil {
		return "", ""
	}
	return parts[1], parts[2]
}

// learn looks for figures whose last mark cannot be one between thousands.
func (s *numberStyle) learn(row sheetRow) error {
	if row.record == nil {
		return nil
	}
	s.records++
	for _, text := range []scalar{row.record.Time, row.record.AlgBW, row.record.BusBW} {
		digits, exponent := splitNumber(text)
		last := strings.LastIndexAny(digits, ".,")
		if last < 0 {
			continue
		}
		s.mostDecimals = max(s.mostDecimals, len(digits)-last-1)
		mark := digits[last : last+1]
		switch {
		case exponent == "" && thousands.MatchString(digits), strings.Count(digits, mark) > 1:
		case s.mark == "":
			s.mark, s.markLine = mark, row.line
		case s.mark != mark:
			return fmt.Errorf("line %d: %q has the decimal mark %q, but line %d has %q; %s", row.line, text, mark, s.markLine, s.mark, useOriginal)
		}
	}
	return nil
}

const useOriginal = "import the file that rccl-tests wrote, or save the numbers with all their digits and without a separator for thousands"

// restore writes a record's numbers as rccl-tests does.
func (s *numberStyle) restore(r *record) error {
	for _, column := range []string{"size", "nodes", "ranks", "gpus", "gpusperrank", "inplace", "root", "wrong", "time", "algbw", "busbw"} {
		cell := r.named(column)
		digits, exponent := splitNumber(*cell)
		isFigure := column == "time" || column == "algbw" || column == "busbw"
		var plain string
		var err error
		switch {
		case digits == "" && (isFigure || column == "size") && !notFinite.MatchString(string(*cell)):
			err = errors.New("is no number")
		case digits == "":
			continue
		case isFigure:
			plain, err = s.figure(column, digits, exponent)
		default:
			plain, err = s.whole(column, digits, exponent)
		}
		if err != nil {
			return fmt.Errorf("the %s %.40q %w; %s", column, *cell, err, useOriginal)
		}
		*cell = scalar(plain)
	}
	if r.Wrong == "#N/A" {
		r.Wrong = "N/A"
	}
	return nil
}

var (
	errAmbiguous = errors.New("may have a decimal mark or a separator for thousands, and no other number tells which")
	errRounded   = errors.New("has been rounded, and the digits that it lost cannot be known")
)

// split returns the digits before and after the decimal mark.
func (s *numberStyle) split(digits, exponent string) (whole, decimals string, err error) {
	mark := s.mark
	switch last := strings.LastIndexAny(digits, ".,"); {
	case last < 0:
		return digits, "", nil
	case mark != "":
	case exponent != "" || !thousands.MatchString(digits):
		mark = digits[last : last+1]
	case len(digits) > len("999,999"):
		return withoutMarks.Replace(digits), "", nil
	case s.separator == ',' && digits[last] == '.': // This is how rccl-tests writes it.
		mark = "."
	default:
		return "", "", errAmbiguous
	}
	whole, decimals, _ = strings.Cut(digits, mark)
	if thousands.MatchString(whole) {
		whole = withoutMarks.Replace(whole)
	}
	if !isDigits(whole + decimals) {
		return "", "", errors.New("does not have the decimal mark of the other numbers")
	}
	return "0" + whole, decimals, nil
}

func (s *numberStyle) figure(column, digits, exponent string) (string, error) {
	// The tests print six digits, and a small e. A spreadsheet's scientific format keeps three.
	const leastDigits = 5
	// No link is this fast, in GB/s.
	const impossible = len("100000")
	whole, decimals, err := s.split(digits, exponent)
	switch {
	case err != nil:
		return "", err
	case strings.HasPrefix(exponent, "E") && !strings.Contains(exponent, "-") && len(decimals)+1 < leastDigits && strings.Trim(whole+decimals, "0") != "":
		return "", errRounded
	case column != "time" && exponent == "" && len(strings.TrimLeft(whole, "0")) >= impossible:
		return "", errors.New("has lost its decimal point, which a spreadsheet took for a separator of thousands")
	}
	return whole + "." + decimals + exponent, nil
}

func (s *numberStyle) whole(column, digits, exponent string) (string, error) {
	// A whole number has no decimals but zeros, so 1,024 is beyond doubt.
	if exponent == "" && thousands.MatchString(digits) && !strings.HasSuffix(digits, "000") {
		return withoutMarks.Replace(digits), nil
	}
	whole, decimals, err := s.split(digits, exponent)
	if err != nil {
		return "", err
	}
	number, _ := parseFigure(whole + "." + decimals + exponent)
	switch {
	case column == "wrong": // The tests print a large count with an exponent, and any count above 0 fails.
	case number.lastDigit > 0:
		return "", errRounded
	case number.value != float64(int64(number.value)):
		return "", errors.New("is no whole number")
	}
	return strconv.FormatFloat(number.value, 'f', -1, 64), nil
}
