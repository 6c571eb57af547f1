package access

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// Any word of a key file may be a key that is out of place, so errors point to words and don't quote them.

var (
	// A key must fit in a URL's path as it is, and be too long to guess.
	wellFormedKey = regexp.MustCompile(`^[A-Za-z0-9_-]{16,256}$`)
	// A name needs no escaping in a log or a label, and can't pass for a client that has none.
	wellFormedName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
)

const (
	nameWord   = "name="
	manageWord = "manage"
)

func limitWord(l quota.Limit) string {
	return strings.TrimPrefix(quota.LimitFlags[l].Name, "max-") + "="
}

// limitWords has a word for each --max-client-… flag.
var limitWords = func() map[string]quota.Limit {
	words := map[string]quota.Limit{}
	for l := range quota.Limit(len(quota.LimitFlags)) {
		if l.OfClient() {
			words[limitWord(l)] = l
		}
	}
	return words
}()

type keyLine struct {
	Key
	number int
	id     string
}

// parseKeys returns a file's keys by their IDs. An error starts with its line.
func parseKeys(text string) (map[string]Key, error) {
	var lines []keyLine
	first := map[string]keyLine{}
	for i, text := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		text, _, _ = strings.Cut(text, "#")
		words := strings.Fields(text)
		if len(words) == 0 {
			continue
		}
		key, err := parseLine(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		line := keyLine{key, i + 1, KeyID(words[0])}
		if earlier, repeated := first[line.id]; !repeated {
			lines, first[line.id] = append(lines, line), line
		} else if earlier.Key != key {
			return nil, fmt.Errorf("line %d: line %d has the same key, with other words; keep one of them", line.number, earlier.number)
		}
	}
	for _, line := range lines {
		if _, secret := first[KeyID(line.Name)]; secret {
			return nil, fmt.Errorf("line %d: the name is one of the keys, and names appear in logs and metrics; choose another", line.number)
		}
	}
	return shareLimits(lines)
}

func parseLine(words []string) (key Key, err error) {
	if !wellFormedKey.MatchString(words[0]) {
		return key, errors.New("want a key of 16 to 256 letters, digits, - and _, and a space before any other word; put any remark after a #")
	}
	var met []string
	for i, word := range words[1:] {
		head, value := word, ""
		if at := strings.IndexByte(word, '='); at >= 0 {
			head, value = word[:at+1], word[at+1:]
		}
		switch l, isLimit := limitWords[head]; {
		case slices.Contains(met, head):
			return key, fmt.Errorf("%s is given twice", head)
		case head == manageWord:
			key.Manage = true
		case head == nameWord:
			if key.Name = value; !wellFormedName.MatchString(value) {
				return key, errors.New("name= wants 1 to 64 of a-z, A-Z, 0-9, _, . and -, starting with a letter or a digit")
			}
		case isLimit:
			if key.Limits[l], err = strconv.Atoi(value); err != nil || key.Limits[l] <= 0 {
				return key, fmt.Errorf("%s wants a whole number above zero, in digits alone: the most %s", head, quota.LimitFlags[l].What)
			}
		default:
			return key, unknownWord(i+2, head)
		}
		met = append(met, head)
	}
	return key, nil
}

func unknownWord(number int, word string) error {
	known := append([]string{nameWord, manageWord}, slices.Sorted(maps.Keys(limitWords))...)
	distance := func(k string) int { return levenshtein.ComputeDistance(strings.ToLower(word[:min(len(word), 64)]), k) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= len(nearest)/2 { // so it is no secret
		return fmt.Errorf("unknown word %q; the nearest known word is %q", word, nearest)
	}
	return fmt.Errorf("word %d is none of %s; give each key a line of its own, and put any remark after a #", number, strings.Join(known, ", "))
}

// shareLimits gives the keys of one name the limits that any of their lines sets.
func shareLimits(lines []keyLine) (map[string]Key, error) {
	type setting struct {
		name  string
		limit quota.Limit
	}
	setBy := map[setting]*keyLine{}
	for i, line := range lines {
		for l, value := range line.Limits {
			s := setting{line.Name, quota.Limit(l)}
			if line.Name == "" || value == 0 {
				continue
			}
			if other := setBy[s]; other != nil && other.Limits[l] != value {
				return nil, fmt.Errorf("line %d: %s%d differs from the %d on line %d, which has the same name; set it on one line, or alike on all",
					line.number, limitWord(s.limit), value, other.Limits[l], other.number)
			}
			setBy[s] = &lines[i]
		}
	}
	keys := make(map[string]Key, len(lines))
	for _, line := range lines {
		for _, l := range limitWords {
			if other := setBy[setting{line.Name, l}]; other != nil {
				line.Limits[l] = other.Limits[l]
			}
		}
		keys[line.id] = line.Key
	}
	return keys, nil
}
