// Command scale measures the real controller against a real API server with simulated
// nodes, at two sizes, and the memory of Kiln's other pods. It exits 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"text/tabwriter"
	"time"
)

const mebibyte = 1 << 20

func main() {
	small := flag.Int("small", 500, "nodes in the smaller cluster")
	large := flag.Int("large", 5000, "nodes in the larger cluster")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *small, *large)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, smallSize, largeSize int) error {
	if min(smallSize, largeSize) < 2*pools*maxUnavailable {
		return fmt.Errorf("a cluster needs at least %d nodes", 2*pools*maxUnavailable)
	}
	daemon, err := idleDaemonMemory(ctx)
	if err != nil {
		return fmt.Errorf("measuring kilnd: %w", err)
	}
	others, err := measurePods(ctx, largeSize)
	if err != nil {
		return fmt.Errorf("measuring the operator and the server: %w", err)
	}
	small, err := measure(ctx, smallSize)
	if err != nil {
		return fmt.Errorf("at %d nodes: %w", smallSize, err)
	}
	large, err := measure(ctx, largeSize)
	if err != nil {
		return fmt.Errorf("at %d nodes: %w", largeSize, err)
	}
	if !report(small, large, daemon, others) {
		return errors.New("a target was missed")
	}
	return nil
}

// report prints the table, and returns whether every target was met.
func report(small, large *result, daemon int64, others podMemory) bool {
	met := true
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "MEASURE\t%d NODES\t%d NODES\tTARGET\tRESULT\n", small.nodes, large.nodes)
	verdict := func(ok bool) string {
		if met = met && ok; ok {
			return "ok"
		}
		return "MISS"
	}
	row := func(name string, show func(*result) string, target, verdict string) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", name, show(small), show(large), target, verdict)
	}
	both := func(ok func(*result) bool) string { return verdict(ok(small) && ok(large)) }
	ratio := float64(large.cpuPerNode) / float64(small.cpuPerNode)

	row("Controller memory, peak resident", func(r *result) string { return mebibytes(r.memory) }, "under 200 MiB", verdict(large.memory < 200*mebibyte))
	row("Controller CPU per node updated", func(r *result) string { return milliseconds(r.cpuPerNode) },
		fmt.Sprintf("ratio at most 1.5; it is %.2f", ratio), verdict(ratio <= 1.5))
	row("API writes per node updated", func(r *result) string { return fmt.Sprintf("%.2f", r.writesPerNode) },
		"at most 12", both(func(r *result) bool { return r.writesPerNode <= 12 }))
	row("API writes in "+idleTime.String()+" idle", func(r *result) string { return fmt.Sprint(r.idleWrites) },
		"none", both(func(r *result) bool { return r.idleWrites == 0 }))
	row("Node done to next cordoned, p99", func(r *result) string { return milliseconds(r.handover) },
		"under 1 s in the smaller", verdict(small.handover < time.Second))
	row("Bare write and watch, p99", func(r *result) string { return milliseconds(r.roundTrip) }, "", "")
	row("kubectl apply to first node staging", func(r *result) string { return milliseconds(r.toStaging) },
		"under 3 s", both(func(r *result) bool { return r.toStaging < 3*time.Second }))
	row("Most nodes of a pool out of service", func(r *result) string { return fmt.Sprint(r.peak) },
		fmt.Sprint("at most ", maxUnavailable), both(func(r *result) bool { return r.peak <= maxUnavailable }))
	row("Whole rollout", func(r *result) string { return r.took.Round(time.Second).String() }, "", "")
	fmt.Fprintf(table, "One idle kilnd, resident\t%s\t\tunder 30 MiB\t%s\n", mebibytes(daemon), verdict(daemon < 30*mebibyte))
	within := func(name, bound string, used usage) {
		fmt.Fprintf(table, "%s\t%s\t\tunder its %s of %s\t%s\n", name, mebibytes(used.peak), bound, mebibytes(used.allowed), verdict(used.peak < used.allowed))
	}
	within("Operator, peak resident", "request", others.operator)
	within("First-boot server, one machine", "request", others.oneMachine)
	within(fmt.Sprintf("The same, the largest config, %d at once, in %s", rackSize, others.rackTook.Round(time.Second)), "limit", others.rack)
	_ = table.Flush()
	fmt.Printf("\n%d pools, %d CPUs, %s/%s\n", pools, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	return met
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mebibyte) }

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%.1f ms", float64(d)/float64(time.Millisecond))
}
