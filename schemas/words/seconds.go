package words

import "fmt"

// Seconds gives a length of time in its two largest units, such as "45s", "12m05s", "9h12m" or "3d04h".
func Seconds(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	whole := int64(max(0, seconds) + 0.5)
	switch {
	case whole < minute:
		return fmt.Sprintf("%ds", whole)
	case whole < hour:
		return fmt.Sprintf("%dm%02ds", whole/minute, whole%minute)
	case whole < 2*day:
		return fmt.Sprintf("%dh%02dm", whole/hour, whole%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", whole/day, whole%day/hour)
	}
}
