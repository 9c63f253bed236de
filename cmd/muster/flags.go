package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/schemas"
)

// refuseEmpty keeps an unset shell variable from passing for a flag that was left out.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; give a value, or leave the flag out", name)
		}
	}
	return nil
}

// A share is a flag's value from 0 to below 1, written as 0.05 or 5%.
type share float64

func (s *share) String() string { return fmt.Sprintf("%.6g%%", 100**s) }
func (*share) Type() string     { return "share" }

func (s *share) Set(text string) error {
	value, err := config.ParseScalar[config.Share](text)
	if err != nil || value < 0 || value >= 1 {
		return errors.New("write a share below 1, such as 0.05 or 5%")
	}
	*s = share(value)
	return nil
}

// A size is a flag's value, written as in a config.
type size schemas.Size

func (s *size) String() string { return schemas.Size(*s).String() }
func (*size) Type() string     { return "size" }

func (s *size) Set(text string) error {
	parsed, err := config.ParseScalar[schemas.Size](text)
	*s = size(parsed)
	return err
}

// A choice is a flag's value out of a few words.
type choice[T ~string] struct {
	value   *T
	choices []string
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.choices, "|") }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.choices, text) {
		return errors.New("use one of: " + strings.Join(c.choices, ", "))
	}
	*c.value = T(text)
	return nil
}
