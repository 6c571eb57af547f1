package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/client"
	webhooks "github.com/ethpush/ethpush/internal/cli/webhook"
)

// secretVariable has no flag, since anyone on the machine can read a command line.
const secretVariable = "ETHPUSH_WEBHOOK_SECRET" //nolint:gosec // only its name

func webhookCommand() *cli.Command {
	return &cli.Command{
		Name:        "webhook",
		Usage:       "show and manage a server's webhooks, or receive one",
		Description: "With no command, it prints a line for every webhook.",
		Flags:       []cli.Flag{urlFlag()},
		Commands: []*cli.Command{
			{
				Name: "add", Usage: "make a webhook for the transfers of some addresses, or for any --request", ArgsUsage: "[ADDRESS|list:NAME...]",
				Description: "Its secret is $" + secretVariable + ". Without that, the server makes one, which is printed this once.",
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "to", Sources: env("webhook-to"), Usage: "the receiver's http or https `URL`; if it has a password, use the variable"},
					ownFlag("request", "post the stream of these params of eth_subscribe, in `JSON`"),
					ownFlag("from-block", "start with the block of this `NUMBER`, instead of the next"),
					ownFlag("finality", "go as far as this `BLOCK`: latest, safe, finalized, or a number of blocks below the head"),
				},
				Action: runWebhookAdd,
			},
			{Name: "show", Usage: "print a webhook's request, state and place", ArgsUsage: "ID", Action: withID(webhooks.Command.Show)},
			{Name: "pause", Usage: "stop sending, and keep the place", ArgsUsage: "ID", Action: changing(client.WebhookChange{Paused: new(true)})},
			{
				Name: "resume", Usage: "go on after a pause, or try again at once", ArgsUsage: "ID",
				Flags: []cli.Flag{ownFlag("to", "send to this `URL` from now on")},
				Action: func(ctx context.Context, cmd *cli.Command) error {
					return changing(client.WebhookChange{Paused: new(false), URL: cmd.String("to")})(ctx, cmd)
				},
			},
			{
				Name: "replay", Usage: "move a webhook back to send again, or on to skip", ArgsUsage: "ID",
				Description: "What it sends again has new message IDs. A message that waits is dropped, and a paused webhook stays paused.",
				Flags: []cli.Flag{
					ownFlag("from-block", "go on with the block of this `NUMBER`"),
					ownFlag("cursor", "go on just after this `CURSOR`"),
				},
				Action: runWebhookReplay,
			},
			{Name: "rotate", Usage: "print a new secret; the old one signs too for 24 hours", ArgsUsage: "ID", Action: changing(client.WebhookChange{RotateSecret: true})},
			{Name: "delete", Usage: "delete a webhook", ArgsUsage: "ID", Action: withID(webhooks.Command.Delete)},
			{
				Name: "listen", Usage: "receive messages, check their signatures, and print each item as a line of JSON",
				Description: "The webhook's secret must be in $" + secretVariable + ".",
				Flags:       []cli.Flag{&cli.StringFlag{Name: "listen", Value: "127.0.0.1:8600", Usage: "take messages at this `HOST:PORT`"}},
				Action:      runWebhookListen,
			},
		},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() { // not quoted: it may be a URL with a key
				return errors.New("after webhook comes add, show, pause, resume, replay, rotate, delete or listen; see ethpush webhook --help")
			}
			return webhooksAt(cmd).Table(ctx)
		},
	}
}

// ownFlag has no variable: an ETHPUSH_FROM_BLOCK that was set for watch must not move a webhook.
// Nor may it be empty, as it is when a script's variable is unset.
func ownFlag(name, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, OnlyOnce: true, Action: func(_ context.Context, _ *cli.Command, value string) error {
		if value == "" {
			return fmt.Errorf("--%s is empty", name)
		}
		return nil
	}}
}

func runWebhookAdd(ctx context.Context, cmd *cli.Command) (err error) {
	n := webhooks.New{To: cmd.String("to"), Options: client.WebhookOptions{Secret: os.Getenv(secretVariable)}}
	switch {
	case n.To == "" || strings.Contains(strings.Join(cmd.Args().Slice(), " "), "://"): // not quoted: it may have a password
		return errors.New("give the receiver's URL with --to, and the server's with --url")
	case !cmd.IsSet("request"):
		err = readTransfers(cmd, &n)
	case cmd.Args().Present() || cmd.IsSet("from-block") || cmd.IsSet("finality"):
		return errors.New("--request is the whole request; put any addresses, fromBlock and finality in its filter")
	case json.Unmarshal([]byte(cmd.String("request")), new([]json.RawMessage)) != nil:
		return errors.New(`--request is not a list in JSON; want the params of eth_subscribe, such as '["transfers", {"kinds": ["erc20"]}]'`)
	default:
		n.Request = json.RawMessage(cmd.String("request"))
	}
	if err != nil {
		return err
	}
	return webhooksAt(cmd).Add(ctx, n)
}

// readTransfers fills in n from the arguments and flags that stand for a request.
func readTransfers(cmd *cli.Command, n *webhooks.New) (err error) {
	if n.Transfers.Addresses, n.Transfers.Lists, err = addressesAndLists(cmd, nil); err != nil {
		return err
	}
	if len(n.Transfers.Addresses)+len(n.Transfers.Lists) == 0 {
		return errors.New("give an address or list:NAME whose transfers to post, or any stream with --request")
	}
	if n.Options.FromBlock, err = fromBlock(cmd); err != nil {
		return err
	}
	n.Options.Finality, err = parseFinality(cmp.Or(cmd.String("finality"), "latest"))
	return err
}

func runWebhookReplay(ctx context.Context, cmd *cli.Command) error {
	if cmd.IsSet("from-block") == cmd.IsSet("cursor") {
		return errors.New("say where to go on with one of --from-block and --cursor")
	}
	number, err := fromBlock(cmd)
	if err != nil {
		return err
	}
	return changing(client.WebhookChange{FromBlock: number, Cursor: cmd.String("cursor")})(ctx, cmd)
}

func runWebhookListen(ctx context.Context, cmd *cli.Command) error {
	if err := noArguments(cmd); err != nil {
		return err
	}
	receiver := &webhooks.Receiver{Secret: os.Getenv(secretVariable), Out: cmd.Root().Writer, Notes: cmd.Root().ErrWriter}
	if _, err := standardwebhooks.NewWebhook(receiver.Secret); err != nil {
		return errors.New("set " + secretVariable + ` to the webhook's secret, which is "whsec_" and then base64`)
	}
	if host, _, err := net.SplitHostPort(cmd.String("listen")); err != nil || host == "" {
		return errors.New("give --listen a host and port, such as 127.0.0.1:8600")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmd.String("listen"))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	fmt.Fprintf(receiver.Notes, "Listening at http://%s. Ctrl-C stops.\n", listener.Addr())
	return receiver.Serve(ctx, listener)
}

func changing(change client.WebhookChange) cli.ActionFunc {
	return withID(func(c webhooks.Command, ctx context.Context, id string) error { return c.Update(ctx, id, change) })
}

var webhookID = regexp.MustCompile(`^0x[0-9a-f]{1,32}$`)

func withID(do func(webhooks.Command, context.Context, string) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		id := strings.ToLower(cmd.Args().First())
		if cmd.NArg() != 1 || !webhookID.MatchString(id) { // not quoted: it may be a secret, or a URL with a key
			return fmt.Errorf("%s takes one webhook's ID, which `ethpush webhook` shows", cmd.FullName())
		}
		return do(webhooksAt(cmd), ctx, id)
	}
}

func webhooksAt(cmd *cli.Command) webhooks.Command {
	return webhooks.Command{URL: cmd.String("url"), Out: cmd.Root().Writer, Notes: cmd.Root().ErrWriter}
}
