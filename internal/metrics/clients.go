package metrics

import "github.com/prometheus/client_golang/prometheus"

// Client is what the clients of one label hold now, and what they have been served and refused.
type Client struct {
	Label                                        string
	Connections, Subscriptions, Filters, Entries int
	Lists, ListAddresses                         int
	Notifications, Bytes, Forwarded              int
	// Refusals are by the limit's flag.
	Refusals map[string]int
}

func clientDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(namespace+"_client_"+name, help, append([]string{"client"}, labels...), nil)
}

var (
	clientConnections   = clientDesc("connections", "A client's open connections.")
	clientSubscriptions = clientDesc("subscriptions", "A client's subscriptions.")
	clientFilters       = clientDesc("http_filters", "A client's HTTP filters.")
	clientEntries       = clientDesc("entries", "Entries in a client's subscriptions and HTTP filters.")
	clientLists         = clientDesc("lists", "A client's address lists.")
	clientListAddresses = clientDesc("list_addresses", "Addresses in a client's lists.")
	clientNotifications = clientDesc("notifications_total", "Notifications and polled items sent to a client.")
	clientBytes         = clientDesc("sent_bytes_total", "Bytes of notifications and replies sent to a client.")
	clientForwarded     = clientDesc("forwarded_calls_total", "A client's calls that were passed on to an upstream.")
	clientRefusals      = clientDesc("refusals_total", "A client's refusals, by the limit's flag.", "limit")
)

// WatchClients adds the metrics by client, which are read when Prometheus asks. A label that read leaves out has no series.
func (m *Metrics) WatchClients(read func() []Client) {
	m.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		add := func(desc *prometheus.Desc, kind prometheus.ValueType, n int, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, float64(n), labels...)
		}
		for _, c := range read() {
			add(clientConnections, prometheus.GaugeValue, c.Connections, c.Label)
			add(clientSubscriptions, prometheus.GaugeValue, c.Subscriptions, c.Label)
			add(clientFilters, prometheus.GaugeValue, c.Filters, c.Label)
			add(clientEntries, prometheus.GaugeValue, c.Entries, c.Label)
			add(clientLists, prometheus.GaugeValue, c.Lists, c.Label)
			add(clientListAddresses, prometheus.GaugeValue, c.ListAddresses, c.Label)
			add(clientNotifications, prometheus.CounterValue, c.Notifications, c.Label)
			add(clientBytes, prometheus.CounterValue, c.Bytes, c.Label)
			add(clientForwarded, prometheus.CounterValue, c.Forwarded, c.Label)
			for limit, n := range c.Refusals {
				add(clientRefusals, prometheus.CounterValue, n, c.Label, limit)
			}
		}
	}))
}

// Webhooks is how the webhooks of one label's clients are doing.
type Webhooks struct {
	ByState map[string]int
	// RetainUsed is how far the last of them is behind the head, as a share of the blocks that are retained.
	RetainUsed float64
}

var (
	clientWebhooks   = clientDesc("webhooks", "A client's webhooks, by their state. The server that delivers counts them.", "state")
	clientRetainUsed = clientDesc("webhook_retain_used_ratio", "How far a client's last webhook is behind the head, as a share of --retain. At 1 it fails.")
)

// WatchWebhooks is WatchClients for their webhooks.
func (m *Metrics) WatchWebhooks(read func() map[string]Webhooks) {
	m.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for label, w := range read() {
			out <- prometheus.MustNewConstMetric(clientRetainUsed, prometheus.GaugeValue, w.RetainUsed, label)
			for state, n := range w.ByState {
				out <- prometheus.MustNewConstMetric(clientWebhooks, prometheus.GaugeValue, float64(n), label, state)
			}
		}
	}))
}
