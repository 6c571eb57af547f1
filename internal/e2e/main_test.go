package e2e

import (
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }
