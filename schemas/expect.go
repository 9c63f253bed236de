package schemas

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Expectations say what an audit must find on every node, by the name of the fact.
type Expectations map[FactName]Expectation

// Expectation is what one fact must be. A config may give a value or a list in its place, which stands for "values".
type Expectation struct {
	// The fact must be one of these, in which * stands for any text.
	// For kernel_cmdline and gpu_firmware it must have all of them, and none that starts with "!".
	Values []string `json:"values,omitempty"`
	// Bounds for a number, a size or a version. The first two include the bound itself.
	Min   string `json:"min,omitempty"`
	Max   string `json:"max,omitempty"`
	Below string `json:"below,omitempty"`
}

// SizeTolerance is the share by which equal sizes may differ, since firmware and drivers reserve some memory.
const SizeTolerance = 0.02

// A bound holds if the comparison of a value with its text gives one of the signs.
type bound struct {
	key, words, text string
	signs            []int
}

func (e Expectation) bounds() []bound {
	all := []bound{
		{"min", "at least", e.Min, []int{0, 1}}, {"max", "at most", e.Max, []int{-1, 0}}, {"below", "below", e.Below, []int{-1}},
	}
	return slices.DeleteFunc(all, func(b bound) bool { return b.text == "" })
}

// Validate refuses an expectation that says nothing, or that no value of the type could meet.
func (e Expectation) Validate(kind FactType) error {
	bounds := e.bounds()
	ordered := kind == NumberFact || kind == SizeFact || kind == VersionFact
	switch {
	case len(e.Values) == 0 && len(bounds) == 0:
		return errors.New("says nothing; give a value, a list of values, or min, max or below")
	case len(bounds) > 0 && !ordered:
		return fmt.Errorf("is not a number or a version, so `%s` has no meaning; give a value or a list", bounds[0].key)
	}
	for _, value := range e.Values {
		if err := validateValue(kind, value); err != nil {
			return err
		}
	}
	for _, b := range bounds {
		if err := validateValue(kind, b.text); err != nil {
			return err
		}
		if kind == VersionFact && (strings.Contains(b.text, "*") || !strings.ContainsFunc(b.text, unicode.IsDigit)) {
			return fmt.Errorf("%q is not a version; write one such as 6.4", b.text)
		}
		if e.Min != "" && b.key != "min" && !slices.Contains(b.signs, compareValues(kind, e.Min, b.text)) {
			return fmt.Errorf("nothing is at least %s and %s %s; correct one of them", e.Min, b.words, b.text)
		}
	}
	return nil
}

func validateValue(kind FactType, value string) error {
	_, isNumber := parseFigure(kind, value)
	switch {
	case strings.Trim(value, " *!") == "":
		return fmt.Errorf("%q would match anything or nothing; give a value", value)
	case strings.ContainsRune("<>", rune(value[0])):
		return fmt.Errorf("%q is not a value; write a bound as {min: ...}, {max: ...} or {below: ...}", value)
	case kind == NumberFact && !isNumber:
		return fmt.Errorf("%q is not a number; write digits without a unit", value)
	case kind == SizeFact && !isNumber:
		return fmt.Errorf("%q is not a size; write a number with K, M, G or T (powers of 1024), such as 1.5T", value)
	case kind == SwitchFact && parseSwitch(value) == "":
		return fmt.Errorf("%q is not known; use on or off", value)
	}
	return nil
}

// Unmet says what a value that was read should be. It is empty if the value meets the expectation.
func (e Expectation) Unmet(kind FactType, value string) string {
	if kind == WordsFact {
		return strings.Join(unmetWords(e.Values, value), " ")
	}
	met := len(e.Values) == 0 || slices.ContainsFunc(e.Values, func(wanted string) bool { return matches(kind, wanted, value) })
	for _, b := range e.bounds() {
		met = met && slices.Contains(b.signs, compareValues(kind, value, b.text))
	}
	if met {
		return ""
	}
	return e.Describe(kind)
}

// Describe words the expectation, as "at least 6.3 and below 7".
func (e Expectation) Describe(kind FactType) string {
	separator := " or "
	if kind == WordsFact {
		separator = " "
	}
	texts := []string{strings.Join(e.Values, separator)}
	for _, b := range e.bounds() {
		texts = append(texts, b.words+" "+b.text)
	}
	return joinPresent(" and ", texts...)
}

func matches(kind FactType, wanted, value string) bool {
	switch kind {
	case NumberFact:
		return compareValues(kind, value, wanted) == 0
	case SizeFact:
		size, _ := parseFigure(kind, value)
		wantedSize, _ := parseFigure(kind, wanted)
		return math.Abs(size-wantedSize) <= SizeTolerance*wantedSize
	case SwitchFact:
		return parseSwitch(wanted) == value
	default:
		return matchesPattern(strings.ToLower(wanted), strings.ToLower(value))
	}
}

// matchesPattern takes * for any text, and every other character for itself.
func matchesPattern(pattern, text string) bool {
	pieces := strings.Split(pattern, "*")
	rest, found := strings.CutPrefix(text, pieces[0])
	if len(pieces) == 1 {
		return pattern == text
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		if found {
			_, rest, found = strings.Cut(rest, piece)
		}
	}
	return found && strings.HasSuffix(rest, pieces[len(pieces)-1])
}

func parseSwitch(text string) string {
	switch strings.ToLower(text) {
	case "on", "true", "1":
		return "on"
	case "off", "false", "0":
		return "off"
	default:
		return ""
	}
}

// parseFigure reads a number, or a size in bytes.
func parseFigure(kind FactType, text string) (float64, bool) {
	scale := 1.0
	if kind == SizeFact {
		text = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), "b"), "i")
		if end := len(text) - 1; end > 0 && strings.ContainsRune("kmgt", rune(text[end])) {
			scale = math.Pow(1024, float64(1+strings.IndexByte("kmgt", text[end])))
			text = text[:end]
		}
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	number *= scale
	return number, err == nil && number >= 0 && !math.IsInf(number, 0)
}

func compareValues(kind FactType, value, limit string) int {
	if kind == VersionFact {
		return compareVersions(value, limit)
	}
	a, _ := parseFigure(kind, value)
	b, _ := parseFigure(kind, limit)
	return cmp.Compare(a, b)
}

// compareVersions looks at only as many fields as the limit has, so that 6.8.0-60 is at most 6.8.
func compareVersions(version, limit string) int {
	split := func(text string) []string {
		return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	fields := split(version)
	for i, limitField := range split(limit) {
		field := "0"
		if i < len(fields) {
			field = fields[i]
		}
		if order := compareFields(field, limitField); order != 0 {
			return order
		}
	}
	return 0
}

// compareFields orders fields of one length as text, which suits hexadecimal firmware
// versions too. Of others it compares the letters in front, the number, and then the rest.
func compareFields(a, b string) int {
	if len(a) == len(b) {
		return strings.Compare(a, b)
	}
	divide := func(field string) (front string, number float64, rest string) {
		afterFront := strings.TrimLeftFunc(field, unicode.IsLetter)
		rest = strings.TrimLeftFunc(afterFront, unicode.IsDigit)
		number, _ = strconv.ParseFloat(strings.TrimSuffix(afterFront, rest), 64)
		return strings.TrimSuffix(field, afterFront), number, rest
	}
	frontA, numberA, restA := divide(a)
	frontB, numberB, restB := divide(b)
	return cmp.Or(cmp.Compare(frontA, frontB), cmp.Compare(numberA, numberB), cmp.Compare(restA, restB))
}

// unmetWords lists the wanted words that a text lacks, and those with "!" that it has.
func unmetWords(wanted []string, text string) []string {
	words := strings.Fields(text)
	return slices.DeleteFunc(strings.Fields(strings.Join(wanted, " ")), func(word string) bool {
		word, forbidden := strings.CutPrefix(word, "!")
		return hasWord(words, word) != forbidden
	})
}

// hasWord finds "name", "name=value" or "name>=version". As the kernel does, it
// takes "-" and "_" in a name for the same, and a value for a list with commas.
func hasWord(words []string, wanted string) bool {
	name, wantedValue, hasValue := strings.Cut(wanted, "=")
	name, atLeast := strings.CutSuffix(name, ">")
	var values []string
	for _, word := range words {
		own, value, _ := strings.Cut(word, "=")
		if strings.ReplaceAll(own, "-", "_") == strings.ReplaceAll(name, "-", "_") {
			values = append(values, strings.Split(value, ",")...)
		}
	}
	if !hasValue {
		return len(values) > 0
	}
	for item := range strings.SplitSeq(wantedValue, ",") {
		found := slices.ContainsFunc(values, func(value string) bool {
			return matches(TextFact, item, value) || atLeast && compareVersions(value, item) >= 0
		})
		if !found {
			return false
		}
	}
	return true
}

// ExpectationsOf describes an expanded audit: every setting and capacity that was read on all its parts.
func ExpectationsOf(a Audit) Expectations {
	expectations := Expectations{}
	for _, fact := range AuditedFacts() {
		var values []string
		for _, value := range fact.Audited.Values(a) {
			values = append(values, fact.Audited.EssenceOf(value.Text))
		}
		if fact.Audited.Role == Reading || slices.Contains(values, "") || slices.Contains(values, NoTuningWords) {
			continue
		}
		expectation := Expectation{Values: describeValues(fact.Audited, slices.Compact(slices.Sorted(slices.Values(values))))}
		if expectation.Validate(fact.Audited.Type) == nil {
			expectations[FactName(fact.Name)] = expectation
		}
	}
	return expectations
}

func describeValues(fact AuditedFact, values []string) []string {
	var described []string
	for _, value := range values {
		if fact.Type != WordsFact {
			described = append(described, fact.Show(value))
			continue
		}
		// Only a word that every part has can be asked of all.
		for word := range strings.FieldsSeq(value) {
			if !slices.ContainsFunc(values, func(other string) bool { return !hasWord(strings.Fields(other), word) }) {
				described = append(described, word)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(described)))
}
