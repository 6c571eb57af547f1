// Package metrics names everything that ethpush reports to Prometheus. It
// holds no logic: the other packages move these numbers.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is one server's set of metrics.
type Metrics struct {
	Registry *prometheus.Registry

	UpstreamHead     prometheus.Gauge
	UpstreamRequests prometheus.Counter
	UpstreamErrors   *prometheus.CounterVec // by upstream and kind
	ReorgDepth       prometheus.Histogram
	SourceFallbacks  prometheus.Counter
	MissingChanges   prometheus.Counter
	MissingBlocks    prometheus.Gauge
	// BlocksWithoutTransfers leaves MissingBlocks out.
	BlocksWithoutTransfers prometheus.Gauge

	Connections   prometheus.Gauge
	Subscribers   *prometheus.GaugeVec // by state
	Filters       prometheus.Gauge
	WaitingReads  prometheus.Gauge
	Notifications prometheus.Counter
	DeliveryTime  prometheus.Histogram
	Refusals      *prometheus.CounterVec // by limit
	WebhookTries  *prometheus.CounterVec // by result
}

// New returns metrics on a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts(opts(name, help)))
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts(opts(name, help)))
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts(opts(name, help)), labels)
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets})
	}
	return &Metrics{
		Registry: registry,

		UpstreamHead:     gauge("upstream_head_block", "The highest block that the upstream has reported."),
		UpstreamRequests: counter("upstream_round_trips_total", "Requests and batches sent to upstreams."),
		UpstreamErrors:   counters("upstream_errors_total", "Failed upstream requests.", "upstream", "kind"),
		ReorgDepth:       histogram("reorg_depth_blocks", "Blocks abandoned by each re-org.", prometheus.ExponentialBuckets(1, 2, 9)),
		SourceFallbacks:  counter("replay_fallbacks_total", "Blocks that replay could not reproduce."),
		MissingChanges:   counter("missing_changes_total", "Blocks whose account changes could not be had."),
		MissingBlocks:    gauge("missing_blocks", "Retained blocks whose account changes are missing now. In a cluster, the leader counts them."),
		BlocksWithoutTransfers: gauge("blocks_without_transfers",
			"Retained blocks that have their account changes, but lack ether transfers that the source could give. The leader counts them."),

		Connections: gauge("connections", "Open client connections."),
		Subscribers: with.NewGaugeVec(prometheus.GaugeOpts(opts("subscribers",
			"Subscriptions: live, catching up or waiting.")), []string{"state"}),
		Filters:       gauge("http_filters", "Installed HTTP filters."),
		WaitingReads:  gauge("waiting_reads", "Reads that are waiting for an item."),
		Notifications: counter("notifications_total", "Notifications handed to sockets."),
		DeliveryTime: histogram("delivery_seconds", "Time from a block's arrival in the journal to its last live write.",
			prometheus.ExponentialBuckets(0.001, 2, 14)),
		Refusals:     counters("refusals_total", "Requests and connections refused, by the limit's flag.", "limit"),
		WebhookTries: counters("webhook_tries_total", "POSTs of webhooks' messages, by success or failure.", "result"),
	}
}

// Watch adds a gauge that is read when Prometheus asks.
func (m *Metrics) Watch(name, help string, read func() float64) { m.WatchSeries(name, help, nil, read) }

// WatchSeries is Watch for one series of a gauge that has labels.
func (m *Metrics) WatchSeries(name, help string, labels prometheus.Labels, read func() float64) {
	o := opts(name, help)
	o.ConstLabels = labels
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts(o), read)
}

const namespace = "ethpush"

func opts(name, help string) prometheus.Opts {
	return prometheus.Opts{Namespace: namespace, Name: name, Help: help}
}
