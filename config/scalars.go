package config

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"muster/schemas"
)

type enum interface{ Choices() []string }

// An aliased enum has other spellings for its choices. Only the choice itself is ever recorded.
type aliased interface{ Aliases() map[string]string }

// A Share is a fraction, written as 0.05 or 5%.
type Share float64

// Scalar lists the types that [ParseScalar] reads.
type Scalar interface {
	schemas.Size | schemas.DataType | schemas.Op | schemas.CollectiveName | schemas.Variable | Share | int | float64 | bool
}

// ParseScalar reads a size, a number or a name as a config file may spell it.
func ParseScalar[T Scalar](text string) (value T, err error) {
	err = setScalar(text, reflect.ValueOf(&value).Elem(), placeholders{})
	return value, err
}

// ParseValue is [ParseScalar] for some of its types. It stays for the programs that call it.
func ParseValue[T schemas.Size | schemas.DataType | schemas.Op | schemas.CollectiveName | int](text string) (value T, err error) {
	return ParseScalar[T](text)
}

// setScalar sets target from text. It goes by the text alone, so that quoting
// a value never changes its meaning.
func setScalar(text string, target reflect.Value, names placeholders) (err error) {
	if strings.Contains(strings.ToLower(text), "<changeme>") || strings.Contains(text, "{xx.xx.xx.xx") {
		return errors.New("still holds a template's placeholder; put your site's value in its place")
	}
	if strings.ContainsRune(text, 0) {
		return errors.New("has a NUL character; remove it")
	}
	word := strings.TrimSpace(text)
	switch into := target.Addr().Interface().(type) {
	case *schemas.Size:
		*into, err = parseSize(word)
	case *schemas.Duration:
		*into, err = parseDuration(word)
	case *schemas.Variable:
		*into, err = parseVariable(word)
	case *schemas.Dimension:
		*into, err = parseDimension(word)
	case *schemas.Split:
		if *into = schemas.Split(strings.ToLower(word)); word == "" || into.Groups(1, 1) == nil {
			err = fmt.Errorf("%q is not a split; use rail, node, or one of MOD, DIV, AND and OR with a number, such as MOD 8", word)
		}
	case *schemas.ShellCommand:
		*into = schemas.ShellCommand(text)
	case *schemas.Path:
		*into, err = names.fillPath(word)
	case enum:
		if spellings, ok := into.(aliased); ok {
			word = cmp.Or(spellings.Aliases()[strings.ToLower(word)], word)
		}
		word, err = parseChoice(word, into.Choices())
		target.SetString(word)
	case *int:
		*into, err = parseCount(word)
	case *Share:
		*into, err = parseShare(word)
	case *float64:
		*into, err = parseNumber(word)
	case *bool:
		word, err = parseChoice(word, []string{"true", "false"})
		*into = word == "true"
	default:
		target.SetString(names.fill(text))
	}
	return err
}

func parseChoice(word string, choices []string) (string, error) {
	if lower := strings.ToLower(word); slices.Contains(choices, lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%q is not known; %s", word, suggest(word, choices))
}

var (
	wholeNumber   = regexp.MustCompile(`^[+-]?(0|[1-9][0-9]*)(\.0)?$`)
	leadingZero   = regexp.MustCompile(`^[+-]?0[0-9]`)
	decimalNumber = regexp.MustCompile(`^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$`)
	sizeText      = regexp.MustCompile(`(?i)^((?:0|[1-9][0-9]*)(?:\.[0-9]{1,2})?) ?(?:([kmgt])(?:i?b|i)?|b)?$`)
	variableName  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func parseCount(word string) (int, error) {
	switch {
	case leadingZero.MatchString(word):
		return 0, fmt.Errorf("%q could be octal or decimal; remove the leading zero", word)
	case !wholeNumber.MatchString(word):
		return 0, fmt.Errorf("%q is not a whole number; write plain digits, such as 20", word)
	}
	count, err := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is far out of range; write a smaller number", word)
	}
	return int(count), nil
}

func parseNumber(word string) (float64, error) {
	number, err := strconv.ParseFloat(word, 64)
	if err != nil || !decimalNumber.MatchString(word) {
		return 0, fmt.Errorf("%q is not a finite number; write digits with at most a decimal point, and no unit, such as 42.5", word)
	}
	return number, nil
}

func parseShare(word string) (Share, error) {
	digits := word
	if percent, isPercent := strings.CutSuffix(word, "%"); isPercent {
		// Dividing by 100 would round twice, and 2.9% would then differ from 0.029.
		digits = strings.TrimSpace(percent) + "e-2"
	}
	number, err := parseNumber(digits)
	if err != nil {
		return 0, fmt.Errorf("%q is not a share; write a percentage such as 5%%, or a fraction such as 0.05", word)
	}
	return Share(number), nil
}

func parseSize(word string) (schemas.Size, error) {
	parts := sizeText.FindStringSubmatch(word)
	if parts == nil || len(word) > 64 {
		return 0, fmt.Errorf("%q is not a size; write bytes as plain digits, or with K, M, G or T (powers of 1024), such as 1024 or 16G", word)
	}
	size, _ := new(big.Rat).SetString(parts[1])
	if unit := strings.ToLower(parts[2]); unit != "" {
		size.Mul(size, big.NewRat(1024<<(10*strings.Index("kmgt", unit)), 1))
	}
	switch {
	case !size.IsInt():
		return 0, fmt.Errorf("%s is not a whole number of bytes; use a smaller unit", word)
	case size.Sign() == 0 || size.Cmp(big.NewRat(int64(maxSize), 1)) > 0:
		return 0, fmt.Errorf("%s is out of range; use a size from 1 byte to %v", word, maxSize)
	}
	return schemas.Size(size.Num().Int64()), nil
}

func parseDuration(word string) (schemas.Duration, error) {
	var duration schemas.Duration
	if err := duration.UnmarshalText([]byte(strings.ToLower(strings.ReplaceAll(word, " ", "")))); err != nil {
		return 0, err
	}
	if shortest := 100 * time.Millisecond; time.Duration(duration) < shortest || time.Duration(duration) > maxDuration {
		return 0, fmt.Errorf("%s is out of range; use a duration from %v to %.0fh", word, shortest, maxDuration.Hours())
	}
	return duration, nil
}

func parseVariable(word string) (schemas.Variable, error) {
	switch {
	case !variableName.MatchString(word):
		return "", fmt.Errorf("%q is not a variable name; use letters, digits and _, and do not start with a digit", word)
	case strings.HasPrefix(word, "NCCL_TESTS_SPLIT"):
		return "", errors.New("only nccl-tests reads this variable; use rccl.run.split")
	case word == schemas.TLSKeyVariable:
		return "", errors.New("the TLS key does not belong in this file; use rccl.run.tls, or export it in the env script")
	}
	return schemas.Variable(word), nil
}
