package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/store/cluster"
)

const clustering = "Cluster"

const (
	// maxReplicas is JetStream's own limit.
	maxReplicas = 5
	// minNATSBytes leaves room for a few of the largest blocks, and for the edits between two snapshots of the lists.
	minNATSBytes = 64 << 20
)

func natsFlags() []cli.Flag {
	return []cli.Flag{
		listFlag(clustering, "nats", "share blocks, HTTP filters, lists and webhooks with other servers through NATS at this `URL`; repeat it for each NATS server"),
		&cli.IntFlag{
			Category: clustering, Name: "nats-replicas", Value: 1, Sources: env("nats-replicas"),
			Usage: "create the streams with `N` copies; 3 outlives the loss of a NATS server",
		},
		&cli.Int64Flag{
			Category: clustering, Name: "nats-max-bytes", Sources: env("nats-max-bytes"), DefaultText: "no limit",
			Usage: "create the streams of blocks and of filters with room for `N` bytes between them, as some NATS accounts require",
		},
		&cli.Int64Flag{
			Category: clustering, Name: "nats-list-bytes", Sources: env("nats-list-bytes"), DefaultText: "no limit",
			Usage: "create the stream of lists, when the first is made, with room for `N` bytes more",
		},
		&cli.Int64Flag{
			Category: clustering, Name: "nats-webhook-bytes", Sources: env("nats-webhook-bytes"), DefaultText: "no limit",
			Usage: "create the stream of webhooks, if they are on, with room for `N` bytes more",
		},
		stringFlag(clustering, "nats-creds", "", "a NATS credentials `FILE`, with a user's JWT and seed"),
		stringFlag(clustering, "nats-tls-ca", "", "trust the authorities in this PEM `FILE` for NATS, instead of the system's"),
		stringFlag(clustering, "nats-tls-cert", "", "show NATS the client certificate in this PEM `FILE`"),
		stringFlag(clustering, "nats-tls-key", "", "the PEM `FILE` with that certificate's key"),
	}
}

func natsConfig(cmd *cli.Command) (cluster.NATS, error) {
	cfg := cluster.NATS{
		URLs: list(cmd, "nats"), Replicas: cmd.Int("nats-replicas"),
		MaxBytes: cmd.Int64("nats-max-bytes"), ListBytes: cmd.Int64("nats-list-bytes"), WebhookBytes: cmd.Int64("nats-webhook-bytes"),
		Credentials: cmd.String("nats-creds"), CA: cmd.String("nats-tls-ca"), Cert: cmd.String("nats-tls-cert"), Key: cmd.String("nats-tls-key"),
	}
	for _, flag := range []string{"nats-max-bytes", "nats-list-bytes", "nats-webhook-bytes"} {
		if room := cmd.Int64(flag); room != 0 && room < minNATSBytes {
			return cfg, fmt.Errorf("--%s is %d; want at least %d", flag, room, minNATSBytes)
		}
	}
	switch {
	case cfg.Replicas < 1 || cfg.Replicas > maxReplicas:
		return cfg, fmt.Errorf("--nats-replicas is %d; want 1 to %d", cfg.Replicas, maxReplicas)
	case (cfg.Cert == "") != (cfg.Key == ""):
		return cfg, errors.New("--nats-tls-cert and --nats-tls-key go together")
	case len(cfg.URLs) == 0 && (cfg.Replicas > 1 || cfg.MaxBytes+cfg.ListBytes+cfg.WebhookBytes > 0 || cfg.Credentials+cfg.CA+cfg.Cert != ""):
		return cfg, errors.New("the --nats-* flags need --nats, such as nats://127.0.0.1:4222")
	}
	return cfg, nil
}
