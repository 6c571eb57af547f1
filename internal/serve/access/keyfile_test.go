package access

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// withKeys puts a key in the place of each of A, B and C.
var withKeys = strings.NewReplacer("$A", "aaaa-secret-0123456789", "$B", "bbbb-secret-0123456789", "$C", "cccc-secret-0123456789").Replace

func TestKeysOfOneNameShareTheirLimitsButNotManage(t *testing.T) {
	t.Parallel()
	got, err := parseKeys(withKeys(`
		$A name=acme manage client-rate=50 # the back end
		$B	client-bytes=9   name=acme client-rate=50
		$C client-rate=7
		$C client-rate=7`))
	acme := quota.Key{Name: "acme", Limits: quota.Limits{quota.ClientRate: 50, quota.ClientBytes: 9}}
	want := map[string]Key{
		KeyID(withKeys("$A")): {Key: acme, Manage: true},
		KeyID(withKeys("$B")): {Key: acme},
		KeyID(withKeys("$C")): {Key: quota.Key{Limits: quota.Limits{quota.ClientRate: 7}}},
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestALineOverridesEachFlagOnClientsAndNoOther(t *testing.T) {
	t.Parallel()
	for l, flag := range quota.LimitFlags {
		keys, err := parseKeys(withKeys(fmt.Sprintf("$A %s=3", flag.Name[len("max-"):])))
		if want := strings.HasPrefix(flag.Name, "max-client-"); (keys[KeyID(withKeys("$A"))].Limits[l] == 3) != want || (err == nil) != want {
			t.Errorf("--%s: got %v, %v", flag.Name, keys, err)
		}
	}
}

func TestAMistakeIsNamedWithoutQuotingAKey(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"name=acme $A":                       "line 1: want a key",
		"$A,name=acme":                       "line 1: want a key",
		"$A\n$B $C":                          "line 2: word 2 is none of name=, manage, client-",
		"$A manage $B=1":                     "word 3 is none of",
		"$A nane=$B":                         `unknown word "nane="; the nearest known word is "name="`,
		"$A name = acme":                     `unknown word "name"; the nearest known word is "name="`,
		"$A manage=false":                    `the nearest known word is "manage"`,
		"$A --max-client-rate=5":             `the nearest known word is "client-rate="`,
		"$A Client-Conections=5":             `the nearest known word is "client-connections="`,
		"$A name=a name=b":                   "name= is given twice",
		"$A name=":                           "name= wants",
		"$A name=(key)":                      "name= wants",
		"$A name=a\"}\x1b[2J":                "name= wants",
		"$A name=\xff":                       "name= wants",
		"$A name=$B$B$B":                     "name= wants",
		"$A name=$B\n$B":                     "line 1: the name is one of the keys",
		"$A client-rate=0":                   "client-rate= wants a whole number above zero",
		"$A client-rate=$B":                  "client-rate= wants",
		"$A client-bytes=64MiB":              "client-bytes= wants",
		"$A client-rate=9999999999999999999": "client-rate= wants",
		"$A manage\n\n$A":                    "line 3: line 1 has the same key",

		"$A name=x client-rate=5\n$B name=x\n$C name=x client-rate=6": "line 3: client-rate=6 differs from the 5 on line 1",
	} {
		if _, err := parseKeys(withKeys(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v; want %q", text, err, want)
		}
	}
}
