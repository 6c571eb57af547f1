package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/upstream"
)

// env names the variable that stands for a flag: ETHPUSH_DATA_DIR for --data-dir.
func env(flag string) cli.ValueSourceChain {
	return cli.EnvVars("ETHPUSH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

func stringFlag(category, name, value, usage string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, Value: value, Usage: usage, Sources: env(name)}
}

func listFlag(category, name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage, Sources: env(name)}
}

func boolFlag(category, name, usage string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, Usage: usage, Sources: env(name), HideDefault: true}
}

// list returns the values of a flag that may be repeated, or given once with commas.
func list(cmd *cli.Command, name string) []string {
	return strings.FieldsFunc(strings.Join(cmd.StringSlice(name), ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// addresses returns those of a list flag: nil if it has no value, and an empty list for "none".
func addresses(cmd *cli.Command, name string) (parsed []common.Address, _ error) {
	values := list(cmd, name)
	if slices.Equal(values, []string{"none"}) {
		return []common.Address{}, nil
	}
	for _, value := range values {
		if !common.IsHexAddress(value) {
			return nil, fmt.Errorf("--%s has %q; want addresses of 20 bytes in hex, or none", name, value)
		}
		parsed = append(parsed, common.HexToAddress(value))
	}
	return parsed, nil
}

func oneOf(cmd *cli.Command, name string, choices ...string) (string, error) {
	value := cmd.String(name)
	if !slices.Contains(choices, value) {
		return "", fmt.Errorf("--%s is %q; want one of %s", name, value, strings.Join(choices, ", "))
	}
	return value, nil
}

func noArguments(cmd *cli.Command) error {
	if cmd.Args().Present() { // not quoted: it may be a URL with a key
		return fmt.Errorf("%s takes only flags; see %[1]s --help", cmd.FullName())
	}
	return nil
}

func upstreamFlags() []cli.Flag {
	return []cli.Flag{
		listFlag("", "upstream", "the node's ws, wss, http or https `URL`, or IPC path; repeat it for failover, best first"),
		listFlag("", "upstream-header", "a `HEADER` for every upstream, as \"Name: value\""),
		stringFlag("", "upstream-jwt-secret", "", "a `FILE` with the upstreams' JWT secret, 32 bytes in hex"),
		&cli.DurationFlag{
			Name: "upstream-timeout", Value: upstream.DefaultTimeout, Sources: env("upstream-timeout"),
			Usage: "wait this `DURATION` for an upstream's answer, and ten times as long for a trace",
		},
	}
}

// nextUpstream is a comma that starts another upstream, not one inside a URL.
var nextUpstream = regexp.MustCompile(`,\s*((?i:wss?|https?)://|\.*/)`)

func upstreamConfig(cmd *cli.Command) (upstream.Config, error) {
	lines := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	}
	cfg := upstream.Config{
		URLs:    lines(nextUpstream.ReplaceAllString(strings.Join(cmd.StringSlice("upstream"), "\n"), "\n$1")),
		Headers: http.Header{},
		Timeout: cmd.Duration("upstream-timeout"),
	}
	if cfg.Timeout <= 0 {
		return cfg, fmt.Errorf("--upstream-timeout is %v; want more than zero", cfg.Timeout)
	}
	if len(cfg.URLs) == 0 {
		return cfg, errors.New("name a node with --upstream, such as ws://127.0.0.1:8546; or run `ethpush dev`, which has its own")
	}
	for _, header := range lines(strings.Join(cmd.StringSlice("upstream-header"), "\n")) {
		name, value, ok := strings.Cut(header, ":")
		if name = strings.TrimSpace(name); !ok || name == "" || strings.Contains(name, " ") {
			return cfg, errors.New(`--upstream-header must look like "Name: value"`)
		}
		cfg.Headers.Add(name, strings.TrimSpace(value))
	}
	if path := cmd.String("upstream-jwt-secret"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return cfg, fmt.Errorf("cannot read --upstream-jwt-secret: %w", err)
		}
		digits := strings.TrimPrefix(strings.Trim(string(text), "\ufeff \t\r\n"), "0x")
		if cfg.JWTSecret, err = hex.DecodeString(digits); err != nil || len(cfg.JWTSecret) != 32 {
			return cfg, fmt.Errorf("%s must hold 32 bytes in hex, as the node's own JWT secret file does", path)
		}
	}
	return cfg, nil
}

const operations = "Operations"

func logFlags(level string) []cli.Flag {
	return []cli.Flag{
		stringFlag(operations, "log-format", "text", "the logs' `FORMAT`: text or json"),
		stringFlag(operations, "log-level", level, "the least `LEVEL` to log: debug, info, warn or error"),
	}
}

// newLog returns a logger that escapes every value, so that no text of a client's can forge a line.
func newLog(cmd *cli.Command) (*slog.Logger, error) {
	format, err := oneOf(cmd, "log-format", "text", "json")
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(cmd.String("log-level"))); err != nil {
		return nil, fmt.Errorf("--log-level is %q; want one of debug, info, warn, error", cmd.String("log-level"))
	}
	out, opts := cmd.Root().ErrWriter, &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, opts)), nil
	}
	return slog.New(slog.NewTextHandler(out, opts)), nil
}
