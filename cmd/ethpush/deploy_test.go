package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/testkit"
)

func readDeployed(name string) string {
	return string(testkit.Must(os.ReadFile(testkit.RepoPath("deploy", name))))
}

// scrapes has each series' values in promtool's notation, one a minute. "_" is a scrape that didn't happen.
type scrapes map[string]string

// alertCase says which alerts, and no others, fire at some times.
type alertCase struct {
	name    string
	scrapes scrapes
	firing  map[string]string
}

// counterCases are the ways in which a counter of rare events can rise, or seem to.
func counterCases(alert string, counter func(values string) scrapes) (cases []alertCase) {
	for _, c := range []struct {
		name, values, started string
		firing                map[string]string
	}{
		{"rises", "0x99 9x99", "0x199", map[string]string{"99m": "", "101m": alert, "180m": ""}},
		{"rose before the first scrape", "_x100 9x99", "_x100 5940x99", map[string]string{"101m": alert, "180m": ""}},
		{"rose during a long absence", "9x19 _x80 18x99", "0x19 _x80 0x99", map[string]string{"101m": alert, "180m": ""}},
		{"is back at its old value after a restart", "9x199", "0x99 5970x99", map[string]string{"99m": "", "101m": alert, "180m": ""}},
		{"is lower after a restart", "20x99 9x99", "_x200", map[string]string{"99m": "", "101m": alert}},
		{"is zero after a restart", "9x99 0x99", "0x99 5970x99", map[string]string{"101m": ""}},
		{"missed some scrapes", "9x89 stale _x5 9x99", "0x89 stale _x5 0x99", map[string]string{"97m": "", "103m": "", "108m": "", "153m": ""}},
	} {
		series := counter(c.values)
		series["process_start_time_seconds{}"] = c.started
		cases = append(cases, alertCase{alert + ": the counter " + c.name, series, c.firing})
	}
	return cases
}

func alertCases() []alertCase {
	one := func(series string) func(string) scrapes {
		return func(values string) scrapes { return scrapes{series: values} }
	}
	lasting := func(alert, fires string, series scrapes) alertCase {
		return alertCase{alert, series, map[string]string{"0m": "", fires: alert}}
	}
	webhooks := func(state string) string { return `ethpush_client_webhooks{client="acme",state="` + state + `"}` }
	const lacking, retainUsed = "ethpush_account_changes_lacking", `ethpush_client_webhook_retain_used_ratio{client="acme"}`
	return slices.Concat(
		counterCases("EthpushChangesMissing", one("ethpush_missing_changes_total{}")),
		counterCases("EthpushReplayFallsBack", one("ethpush_replay_fallbacks_total{}")),
		counterCases("EthpushAtCapacity", one(`ethpush_refusals_total{limit="max-filters"}`)),
		counterCases("EthpushDeepReorg", func(values string) scrapes {
			return scrapes{"ethpush_reorg_depth_blocks_count{}": values, `ethpush_reorg_depth_blocks_bucket{le="4.0"}`: "0x199"}
		}),
		[]alertCase{
			lasting("EthpushDown", "2m", scrapes{"up{}": "0x9"}),
			lasting("EthpushNotReady", "6m", scrapes{"ethpush_ready{}": "0x9"}),
			lasting("EthpushHeadIsOld", "5m", scrapes{"ethpush_head_age_seconds{}": "0+60x9"}),
			lasting("EthpushAccountChangesLag", "3m", scrapes{"ethpush_account_lag_blocks{}": "33x9"}),
			lasting("EthpushChangesStayMissing", "31m", scrapes{"ethpush_missing_blocks{}": "2x40"}),
			lasting("EthpushChangesLacking", "6m", scrapes{lacking + `{part="preimages"}`: "1x9"}),
			lasting("EthpushChangesLacking", "6m", scrapes{lacking + `{part="account_changes"}`: "1x9", lacking + `{part="system_calls"}`: "1x9"}),
			lasting("EthpushChainHasOutrunOurRules", "6m", scrapes{lacking + `{part="account_changes"}`: "0x9", lacking + `{part="system_calls"}`: "1x9"}),
			lasting("EthpushUpstreamErrors", "15m", scrapes{`ethpush_upstream_errors_total{upstream="a",kind="timeout"}`: "0+60x20"}),
			lasting("EthpushSlowDelivery", "15m", scrapes{
				`ethpush_delivery_seconds_bucket{le="1.024"}`: "0x20", `ethpush_delivery_seconds_bucket{le="+Inf"}`: "0+5x20",
			}),
			lasting("EthpushWebhookRetrying", "16m", scrapes{webhooks("retrying"): "1x20"}),
			lasting("EthpushWebhookFailed", "2m", scrapes{webhooks("failed"): "1x9"}),
			lasting("EthpushWebhookNearsRetain", "14m", scrapes{retainUsed: "0+0.1x20"}),
			{"all is well", scrapes{
				webhooks("active"): "9x40", webhooks("paused"): "1x40", webhooks("retrying"): "1x12 0x27", webhooks("failed"): "0x40", retainUsed: "0.5x40",
				"up{}": "1x40", "ethpush_ready{}": "0 0 1x38", "ethpush_head_age_seconds{}": "12x40", "ethpush_account_lag_blocks{}": "1x40",
				"ethpush_missing_changes_total{}": "0x40", "ethpush_missing_blocks{}": "2x9 0x30", "ethpush_replay_fallbacks_total{}": "3x40",
				lacking + `{part="system_calls"}`: "0 1 0x38", `ethpush_refusals_total{limit="max-client-rate"}`: "0+9x40",
				"ethpush_reorg_depth_blocks_count{}": "0+1x40", `ethpush_reorg_depth_blocks_bucket{le="4"}`: "0+1x40",
			}, map[string]string{"2m": "", "10m": "", "40m": ""}},
		})
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	type object = map[string]any
	promtool, rules := testkit.Program(t, "promtool"), testkit.RepoPath("deploy", "alerts.yml")
	var tests []object
	fired := map[string]bool{}
	for _, c := range alertCases() {
		var input, checks []object
		for series, values := range c.scrapes {
			input = append(input, object{"series": strings.Replace(series, "{", `{job="ethpush",instance="a",`, 1), "values": values})
		}
		for at, alert := range c.firing {
			var want []object
			if fired[alert] = true; alert != "" {
				want = []object{{"labels": `{alertname="` + alert + `"}`, "value": 1}}
			}
			checks = append(checks, object{"expr": `count by (alertname) (ALERTS{alertstate="firing"})`, "eval_time": at, "exp_samples": want})
		}
		tests = append(tests, object{"name": c.name, "interval": "1m", "input_series": input, "promql_expr_test": checks})
	}
	file := testkit.Must(json.Marshal(object{"rule_files": []string{rules}, "tests": tests})) // JSON is YAML
	testkit.Run(t, "", promtool, "check", "rules", rules)
	testkit.Run(t, "", promtool, "test", "rules", testkit.WriteFile(t, filepath.Join(t.TempDir(), "tests.yml"), string(file)))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readDeployed("alerts.yml"), -1) {
		if !fired[alert[1]] {
			t.Errorf("no case fires %s", alert[1])
		}
	}
}

func TestTheUnitIsValidWithAllThatItSuggests(t *testing.T) {
	t.Parallel()
	unit := regexp.MustCompile(`(?m)^#(\w+=)`).ReplaceAllString(readDeployed("ethpush.service"), "$1")
	var variables []string
	for _, flag := range serveCommand().Flags {
		variables = append(variables, flag.(cli.DocGenerationFlag).GetEnvVars()...)
	}
	for _, set := range regexp.MustCompile(`(?m)^Environment=(\w+)=%d/(.+)`).FindAllStringSubmatch(unit, -1) {
		if testkit.Contains(t, unit, "LoadCredential="+set[2]+":"); !slices.Contains(variables, set[1]) {
			t.Errorf("no flag reads %s", set[1])
		}
	}
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("this system has no systemd")
	}
	unit = strings.Replace(unit, "/usr/local/bin/ethpush", testkit.Must(os.Executable()), 1)
	// It exits with 0 after a line that it ignores.
	for line := range strings.Lines(testkit.Run(t, "", "systemd-analyze", "verify", testkit.WriteFile(t, filepath.Join(t.TempDir(), "ethpush.service"), unit))) {
		if strings.Contains(line, "ethpush.service:") {
			t.Error(line)
		}
	}
}
