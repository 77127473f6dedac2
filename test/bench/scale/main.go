// Command scale measures the real controller against a real API server: with simulated nodes, at two sizes, and with
// the largest input. It also measures the memory of Kiln's other pods. It exits 1 if a target is missed.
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
	"slices"
	"strings"
	"syscall"
)

const mebibyte = 1 << 20

// options are the flags.
type options struct {
	small, large int
	// profiles is a folder, or empty.
	profiles string
}

// parts each add their rows to the table.
var parts = map[string]func(context.Context, options, *table) error{
	"daemon": daemonPart, "pods": podsPart, "limits": limitsPart, "pools": poolsPart, "nodes": nodesPart,
}

func main() {
	var o options
	flag.IntVar(&o.small, "small", 500, "nodes in the smaller cluster")
	flag.IntVar(&o.large, "large", 5000, "nodes in the larger cluster")
	flag.StringVar(&o.profiles, "profiles", "", "a folder in which to save the controller's heap profile after each step")
	chosen := flag.String("parts", "daemon,pods,limits,pools,nodes", "the parts to run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, strings.Split(*chosen, ","))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run goes on after a part that fails, so that the others' figures are not lost.
func run(ctx context.Context, o options, chosen []string) error {
	if min(o.small, o.large) < 2*pools*maxUnavailable {
		return fmt.Errorf("a cluster needs at least %d nodes", 2*pools*maxUnavailable)
	}
	if i := slices.IndexFunc(chosen, func(name string) bool { return parts[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no part %q", chosen[i])
	}
	var results table
	var errs []error
	for _, name := range chosen {
		if err := parts[name](ctx, o, &results); err != nil {
			log.Printf("%s: %v", name, err)
			errs = append(errs, fmt.Errorf("the part %s failed", name))
		}
	}
	results.print(os.Stdout)
	fmt.Printf("\n%d CPUs, %s/%s\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	if results.missed {
		errs = append(errs, errors.New("a target was missed"))
	}
	return errors.Join(errs...)
}
