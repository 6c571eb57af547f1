package addressfile

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/text/encoding/unicode"
)

var (
	alice = common.HexToAddress("0x14dc79964da2c08b23698b3d3cc7ca32193d9955")
	bob   = common.HexToAddress("0x23618e81e3f5cdf7f54c3d65f7fbc0abf5b21e8f")
)

// In the cases, $A and $B stand for two addresses, $T for a third, and $X for $A with a digit mistyped.
var expand = strings.NewReplacer("$A", alice.Hex(), "$X", alice.Hex()[:41]+"6", "$B", strings.ToLower(bob.Hex()), "$H", common.MaxHash.Hex(), "$T", common.MaxAddress.Hex()).Replace

func TestRead(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(expand("$A\r\n$B\r\n"))
	for name, c := range map[string]struct {
		text  string
		notes int
	}{
		"plain":                        {"$A\n$B", 0},
		"Windows":                      {"\ufeff$A\r\n\r\n$B\r\n", 0},
		"old Mac":                      {"$A\r$B\r", 0},
		"UTF-16":                       {utf16, 0},
		"upper case, no prefix":        {strings.ToUpper(alice.Hex()) + "\n" + bob.Hex()[2:], 0},
		"comments":                     {"# hot, \"old\n$A # was $T\n  // $T\n$B// cold\n", 2},
		"comment with a comma":         {"$A # one, then $T\n$B\n", 1},
		"repeats":                      {"$A\n$B\n$A\n", 0},
		"descending":                   {"$B\n$A\n", 0},
		"in a comment, and read above": {"$A\n$B # not $A\n", 0},
		"in a comment, and read below": {"$A # not $B\n$B\n", 1},
		"labels":                       {"alice: $A\n$B\u00a0bob (0x)\n", 0},
		"one line":                     {"$A, $B\n", 0},
		"JSON":                         {"[\n  \"$A\",\n  \"$B\"\n]\n", 0},
		"header":                       {"Address\n$A\n$B\n", 1},
		"CSV":                          {"name,wallet,last tx\n\"Doe, A\",$A,$H\n\"two\nlines\",\"$B\",\n,,\n", 1},
		"CSV with two addresses":       {"token,Deposit Address\n$T,$A\n$T,$B\n", 1},
		"a hash sign in a cell":        {"name,address\nwallet #1,$A\nwallet #2,$B\n", 1},
		"a hash sign starts rows":      {"id,address\n#1,$A\n#2,$B\n", 1},
		"numbered labels":              {"#1 hot wallet,$A\n#2nd; cold,$B\n", 0},
		"numbered, after a hash":       {"$H,#1 hot,$A\n$H,#2 cold,$B\n", 0},
		"numbered, in a list":          {"#1 hot: $A\nwallet #2 $B\n", 0},
		"numbered, with tabs":          {"#1 hot\t$A\n#2 cold\t$B\n", 0},
		"a number in a comment":        {"#2024 wallets, by age\n$A\n#2 is next\n$B #3 was $A\n", 0},
		"a hash sign heads a column":   {"#,Address,Token\n1,$A,$T\n2,$B,$T\n", 1},
		"the same, with tabs":          {"#\tToken\tAddress\n1\t$T\t$A\n2\t$T\t$B\n", 1},
		"a hash sign starts a header":  {"#token;address\n$T;$A\n$T;$B\n", 1},
		"a comment like a header":      {"# name, address\n#\n#\tindented\n$A\n#,address\n$B\n", 0},
		"two in the address column":    {"name,address\nboth,$A $B\n", 1},
		"semicolons and a title":       {"Wallets\n\nsum;address;token\n1,5;$A;$T\n2,5;$B;$T\n", 2},
		"tabs":                         {"token\tname\taddress\n$T\t\t$A\n$T\tb, c\t$B\n", 1},
		"a tab in a cell":              {"name,address,token\na\tb,$A,$T\nc,$B,$T\n", 1},
		"Latin-1 in another cell":      {"Zo\xeb,$A\nRen\xe9,$B\n", 0},
	} {
		got, notes, err := Read(strings.NewReader(expand(c.text)))
		if err != nil || !slices.Equal(got, []common.Address{alice, bob}) || len(notes) != c.notes {
			t.Errorf("%s: got %v, notes %q, error %v", name, got, notes, err)
		}
	}
}

func TestReadNotesEachAddressThatItPassesOver(t *testing.T) {
	for _, line := range []string{
		"# $T", "#$T", "#$T,old", "#" + common.MaxAddress.Hex()[2:], "//$T", "# 2,$T", "#,$T", "#old,$T", "#N/A,$T",
		"$B # was $T", "$B,#2,$T", "$B old_$T", "$B,{$T}",
	} {
		got, notes, err := Read(strings.NewReader(expand("$A\n" + line + "\n$B\n")))
		if err != nil || !slices.Equal(got, []common.Address{alice, bob}) || len(notes) != 1 ||
			!strings.HasPrefix(notes[0], "line 2: ") || !strings.Contains(notes[0], common.MaxAddress.Hex()[2:]+" is passed over") {
			t.Errorf("%s: got %v, notes %q, error %v", line, got, notes, err)
		}
	}
	_, notes, _ := Read(strings.NewReader(expand("token,address\n$T,$A\n# $B\n")))
	if len(notes) != 2 || !strings.HasSuffix(notes[0], "only column 2 is read") || !strings.HasPrefix(notes[1], "line 3: ") {
		t.Errorf("a table has the notes %q", notes)
	}
}

func TestParseAddressChecksMixedCaseOnly(t *testing.T) {
	const digits = "5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed" // an example in EIP-55
	for _, prefix := range []string{"0x", "0X", ""} {
		for _, good := range []string{digits, strings.ToLower(digits), strings.ToUpper(digits)} {
			if got, err := ParseAddress(prefix + good); err != nil || got != common.HexToAddress(digits) {
				t.Errorf("%s%s: got %s, %v", prefix, good, got, err)
			}
		}
		for _, bad := range []string{"5A" + digits[2:], "6" + digits[1:]} {
			if _, err := ParseAddress(prefix + bad); err == nil || !strings.Contains(err.Error(), "checksum") {
				t.Errorf("%s%s: got %v", prefix, bad, err)
			}
		}
	}
}

func TestReadNamesTheBadLine(t *testing.T) {
	short := bob.Hex()[:41]
	for text, want := range map[string]string{
		"$A\r\n\r\n# c\r\n" + short:        "line 4: \"" + short + "\" is not an address: want 40 hex digits, got 39",
		short + "\n$A":                     "line 1: ",
		short[2:30] + "\n$A":               "line 1: ",
		"$A," + short:                      "line 1: ",
		"$A\n" + short + "O":               "'o' is not a hex digit",
		"someone.eth\n$A":                  "line 1: \"someone.eth\" is not an address: ENS",
		"address\n1.19E+47\n":              "line 2: \"1.19E+47\" is not an address: a spreadsheet",
		"$B\n$X":                           expand("line 2: \"$X\" fails its EIP-55 checksum"),
		"#,address\n#2 cold,$X":            "line 2: \"0x",
		"$A\n#2 cold wallet," + short:      "line 2: ",
		"#,from,to\n1,$A,$B\n":             "line 2: 2 addresses",
		"# $A\n":                           "no address outside comments",
		"$A\n$H":                           "line 2: ",
		"$A\nbob\n":                        "line 2: \"bob\" has no address",
		"name,address\na,$A\nb,\n":         "line 3: column 2 has no address",
		"name,address\na,\nb,$B\n":         "line 2: column 2 has no address",
		"a,$A,$T\n":                        "line 1: 2 addresses stand among other values",
		"from,to\n$A,$B\n":                 "line 2: 2 addresses stand among other values",
		"$A,\"open\n$B,b\n":                "line 1: a quotation mark",
		"address\n# none\n":                "the file has no address",
		"PK\x03\x04\x14\x00\x06\x00 sheet": "not a text file",
	} {
		if got, _, err := Read(strings.NewReader(expand(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v and error %v, want %q", text, got, err, want)
		}
	}
}

func TestReadCountsALineEndThatComesInTwoReadsOnce(t *testing.T) {
	_, _, err := Read(iotest.OneByteReader(strings.NewReader(expand("$A\r\n\r$B\r\n\nbob\r"))))
	if err == nil || !strings.HasPrefix(err.Error(), `line 5: "bob" has no address`) {
		t.Errorf("got %v", err)
	}
}

func TestReadReportsAFailedReadAndNotTheHalfLine(t *testing.T) {
	broken := errors.New("broken")
	for _, text := range []string{"0x14dc", "$A\n0x2361", "$A\n"} {
		if _, _, err := Read(io.MultiReader(strings.NewReader(expand(text)), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestReadStopsAtABadLine(t *testing.T) {
	file := strings.NewReader(expand("$A\n$X\n" + strings.Repeat("$B\n", 10_000)))
	if _, _, err := Read(file); err == nil || file.Len() == 0 {
		t.Errorf("got %v, with %d bytes unread", err, file.Len())
	}
}

// scattered returns a file of n addresses in no order. A row's format gets its number and its address.
func scattered(n int, row string) (text string, addresses []common.Address) {
	var file strings.Builder
	for i := range n {
		addresses = append(addresses, common.BytesToAddress(crypto.Keccak256(big.NewInt(int64(i)).Bytes())))
		fmt.Fprintf(&file, row, i, addresses[i].Hex())
	}
	return file.String(), addresses
}

func TestReadTakesLongFilesAndLongLines(t *testing.T) {
	for _, row := range []string{"%d,%s\r\n", "%[2]s "} {
		text, want := scattered(2*chunkSize+1, row)
		slices.SortFunc(want, common.Address.Cmp)
		if got, _, err := Read(strings.NewReader(text + text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %d addresses of %d, and error %v", row, len(got), len(want), err)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	const rows = 100_000
	for _, c := range []struct{ name, header, row string }{
		{"plain", "", "%[2]s\n"},
		{"commented", "", "%[2]s # customer %[1]d\n"},
		{"numbered", "", "#%d customer,%s\n"},
		{"CSV", "id,name,address\n", "%d,\"Doe, A\",%s\r\n"},
		{"CSV without a header", "", "%d,\"Doe, A\",%s," + common.MaxHash.Hex() + "\r\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			text, _ := scattered(rows, c.row)
			for b.Loop() {
				if _, _, err := Read(strings.NewReader(c.header + text)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "addresses/s")
		})
	}
}
