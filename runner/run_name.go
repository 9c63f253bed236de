package runner

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/user"
	"strconv"

	"muster/runner/internal/node/probe"
)

// tenantVariable divides runs that share machines on purpose. Runs with different values do not warn of each other.
const tenantVariable = "MUSTER_TENANT"

// nameOfRun is how other musters on the same nodes will know this run.
func nameOfRun(runID string) probe.RunName {
	name := probe.RunName{Token: rand.Text(), Tenant: os.Getenv(tenantVariable), RunID: runID}
	name.Host, _ = os.Hostname() // The name is only for people, who can do without a part of it.
	name.User = cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid()))
	if account, err := user.Current(); err == nil {
		name.User = account.Username
	}
	return name
}
