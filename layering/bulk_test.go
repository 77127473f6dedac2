package layering_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/test/kit/tools"
)

func TestUnchangedFilesAreComparedAtOnce(t *testing.T) {
	asRoot(t, func(n *node) {
		config := files(file("/etc/a b", "x"))
		for _, name := range strings.Fields(`/etc/a /etc/a'" /etc/b /etc/c /etc/d /etc/e /etc/f /var/a /var/ab /var/b /var/c /var/d`) {
			config.Files = append(config.Files, file(name, "x"))
		}
		from := n.tree(config)
		n.apply(from)
		n.standIn("sha256sum", `echo >>"$dir/calls"; exec /usr/bin/sha256sum "$@"`)
		_, err := n.try(from)
		if calls := strings.Count(describe(n.dir+"/calls"), "\n"); err != nil || calls != 3 {
			t.Errorf("%d runs of sha256sum, want one for each of /etc, /var and the name with a space; %v", calls, err)
		}
		damage := func() {
			n.write("/etc/a", "y")
			n.write("/var/ab", "y")
			n.link("/etc/b", "f")
			check(t, os.Chmod(n.path("/etc/c"), 0o600))
			check(t, os.Chown(n.path("/etc/d"), 0, 1))
			check(t, os.Remove(n.path("/etc/e")))
		}
		damage()
		n.apply(from)

		// Whichever program fails, the damage is mended, and a dropped path goes or apply says that it did not.
		config.Files = append(config.Files, file("/var/dropped", "x"))
		larger := n.tree(config)
		for broken, releases := range map[string]bool{"xargs": true, "sed": true, "uniq": false, "sort": false} {
			n.apply(larger)
			damage()
			n.standIn(broken, "exit 1")
			output, err := n.try(from)
			check(t, os.Remove(n.bin+"/"+broken))
			gone := describe(n.path("/var/dropped")) == missing
			if drift := n.drift(from); drift != nil || gone != releases || (err == nil) != releases {
				t.Errorf("without %s: drift %q, the dropped file is gone: %t; %v\n%s", broken, drift, gone, err, output)
			}
		}
	})
}

func TestFilesComeBackWithADirectoryThatWasMovedAway(t *testing.T) {
	asRoot(t, func(n *node) {
		config := files(file("/etc/app/a", "a"), file("/etc/app/sub/b", "b"))
		config.Directories = []format.Directory{{Path: "/etc/app", Mode: 0o755}}
		from := n.tree(config)
		n.apply(from)
		check(t, os.Rename(n.path("/etc/app"), n.path("/etc/moved")))
		n.link("/etc/app", "moved")
		n.apply(from)
		n.expect(map[string]string{"/etc/app": isDirectory, "/etc/app/a": "a", "/etc/app/sub/b": "b"})
	})
}

// many has count each of root's files, a user's files, directories and links, in /etc and in /var.
func many(count int) (config format.Config) {
	for i := range 2 * count {
		name := fmt.Sprint([]string{"/etc/many/", "/var/many/"}[i%2], i)
		config.Files = append(config.Files, file(name, name), format.File{Path: name + ".key", Mode: 0o600, Owner: format.Owner{User: "core", Group: "core"}})
		config.Directories = append(config.Directories, format.Directory{Path: name + ".d", Mode: 0o750})
		config.Links = append(config.Links, format.Link{Path: name + ".link", Target: name})
	}
	return config
}

func TestTheShellDoesNothingForEachUnchangedPath(t *testing.T) {
	asRoot(t, func(n *node) {
		commands := func(count int) int {
			from := n.tree(many(count))
			n.shell = []string{"sh"}
			n.apply(from)
			n.shell = []string{"sh", "-x"}
			trace, err := n.try(from, "--boot")
			check(t, err)
			return strings.Count(trace, "+ ")
		}
		if few, more := commands(2), commands(5); few != more {
			t.Errorf("the shell ran %d commands for 16 paths, and %d for 40", few, more)
		}

		n.shell = []string{"sh"}
		n.link("/etc/many/0.link", "/etc/many/2")
		n.link("/var/many/1.link", "/var/many/1\n/var/many/1")
		check(t, os.Chmod(n.path("/etc/many/2.d"), 0o2750))
		check(t, os.Chown(n.path("/var/many/3.key"), 0, 0))
		check(t, os.Remove(n.path("/etc/many/4.key")))
		tools.Run(t, "mkfifo", "-m", "600", n.path("/etc/many/4.key"))
		n.apply(n.tree(many(5)))
	})
}

func TestFilesThatCameWithTheImageAreRecordedAtOnce(t *testing.T) {
	asRoot(t, func(n *node) {
		n.standIn("sync", `echo >>"$dir/syncs"`)
		n.apply(n.tree(files(file("/etc/first", ""))))
		syncs := func(dir string, count int) int {
			config := files()
			for i := range count {
				config.Files = append(config.Files, file(fmt.Sprint(dir, "/", i), "x"))
			}
			from := n.tree(config)
			n.apply(n.tree(files()))
			for _, etc := range []string{"/etc", "/usr/etc"} { // as ostree leaves them
				tools.Run(t, "cp", "-a", from.dir+dir, n.path(etc))
			}
			check(t, os.Remove(n.dir+"/syncs"))
			n.apply(from)
			for _, f := range config.Files {
				if describe(n.path(format.Records(f.Path)[0])) == missing {
					t.Errorf("%s has no record", f.Path)
				}
			}
			return strings.Count(describe(n.dir+"/syncs"), "\n")
		}
		if few, more := syncs("/etc/few", 2), syncs("/etc/more", 20); few != more {
			t.Errorf("%d syncs for 2 files, and %d for 20", few, more)
		}
	})
}

func TestFilesThatChangedWithTheImageAreRecordedAtOnce(t *testing.T) {
	asRoot(t, func(n *node) {
		n.standIn("sync", `echo >>"$dir/syncs"`)
		syncs := func(dir string, count int) int {
			version := func(contents string) format.Config {
				config := files()
				for i := range count {
					config.Files = append(config.Files, file(fmt.Sprint(dir, "/", i), contents))
				}
				return config
			}
			n.write(dir+"/0", "the node's own")
			n.apply(n.tree(version("old")))
			from := n.tree(version("new"))
			for _, etc := range []string{"/etc", "/usr/etc"} { // as ostree leaves them
				tools.Run(t, "cp", "-a", from.dir+dir, n.path(etc))
			}
			check(t, os.Remove(n.dir+"/syncs"))
			n.apply(from)
			total := strings.Count(describe(n.dir+"/syncs"), "\n")
			for _, f := range version("new").Files {
				if record := describe(n.path(format.Records(f.Path)[0])); !strings.Contains(record, digest.FromString("new").Encoded()) {
					t.Errorf("the record of %s is %q", f.Path, record)
				}
			}
			n.apply(n.tree(files()))
			n.expect(map[string]string{dir + "/0": "the node's own", dir + "/1": missing})
			return total
		}
		if few, more := syncs("/etc/few", 2), syncs("/etc/more", 20); few != more {
			t.Errorf("%d syncs for 2 files, and %d for 20", few, more)
		}
	})
}
