package layering_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/nodekiln/kiln/layering"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/test/kit/baseimage"
)

// goldenDigest changes only with the layer format. When it changes, every node of every user reboots.
const goldenDigest = "sha256:d4a7008a438882f9e0825512a7353397f1a3ccc9442d3b497460996c470eafc5"

func TestGoldenDigest(t *testing.T) {
	config := everything("<&>\u2028\b\f\x7f é")
	config.Files = append(config.Files, file("/etc/"+strings.Repeat("long/", 30)+"é", strings.Repeat("more than one block", 5000)))
	in := input(t, plainBase(), config)
	// Written out, so that the test base's own compressor has no part in it.
	layer := `"sha256:` + strings.Repeat("1", 64) + `"`
	in.Manifest = []byte(`{"schemaVersion":2,"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar+zstd","digest":` + layer + `,"size":1,"annotations":{"b":"1","a":"2"}}]}`)
	in.ImageConfig = []byte(`{"os":"linux", "created":"2026-01-01T00:00:00Z","config":{"Labels":{"containers.bootc":"1"}},"rootfs":{"type":"layers","diff_ids":[` + layer + `]}}`)
	for range 3 {
		result, err := layering.Bake(in)
		check(t, err)
		if result.Digest != goldenDigest || result.Digest != digest.FromBytes(result.Manifest) {
			t.Fatalf("the digest is %s, want %s", result.Digest, goldenDigest)
		}
	}
}

func TestEveryInputEntersTheDigest(t *testing.T) {
	base := plainBase()
	first := bake(t, base, everything("one"))
	seen := map[digest.Digest]string{first.Digest: "nothing"}
	for name, test := range map[string]struct {
		change func(*layering.Input)
		reboot bool
	}{
		"pool":      {func(in *layering.Input) { in.Pool = "infra" }, false},
		"contents":  {func(in *layering.Input) { in.Config.Files[0].Contents = nil }, false},
		"mode":      {func(in *layering.Input) { in.Config.Files[2].Mode = 0o700 }, false},
		"owner":     {func(in *layering.Input) { in.Config.Files[2].Owner.User = "later" }, false},
		"key":       {func(in *layering.Input) { in.Config.Users[0].SSHKeys = nil }, false},
		"unit":      {func(in *layering.Input) { in.Config.Units[0].Enabled = new(false) }, false},
		"arguments": {func(in *layering.Input) { in.Config.KernelArguments = []string{"a=1", "a=1", `b="x y"`} }, true},
		"/usr":      {func(in *layering.Input) { in.Config.Files = append(in.Config.Files, file("/lib/x", "")) }, true},
		"base":      {func(in *layering.Input) { *in = input(t, plainBase(baseimage.Entry{Path: "/usr/x"}), *in.Config) }, true},
	} {
		in := input(t, base, everything("one"))
		test.change(&in)
		result, err := layering.Bake(in)
		check(t, err)
		if other, ok := seen[result.Digest]; ok {
			t.Errorf("changing %s and changing %s give one digest", name, other)
		}
		seen[result.Digest] = name
		if got := format.NeedsReboot(first.Image, result.Image); got != test.reboot {
			t.Errorf("after changing %s, NeedsReboot is %t", name, got)
		}
	}
	if again := bake(t, base, everything("one")); again.Digest != first.Digest {
		t.Error("the first config no longer gives the first digest")
	}
}

func TestPathsGoThroughTheBasesLinks(t *testing.T) {
	eachFormat(t, baseimage.Options{Extra: []baseimage.Entry{{Path: "/etc/app", Target: "/usr/share/app"}}}, func(t *testing.T, base *baseimage.Image) {
		want := map[string]string{
			"/lib/udev/rules.d/x.rules": "/usr/lib/udev/rules.d/x.rules",
			"/usr/local/bin/x":          "/var/usrlocal/bin/x",
			"/opt/cni/bin/x":            "/var/opt/cni/bin/x",
			"/root/.bashrc":             "/var/roothome/.bashrc",
			"/etc/app/x":                "/usr/share/app/x",
			"/etc/os-release":           "/etc/os-release",
			"/etc/own/x":                "/var/srv/own/x",
		}
		config := format.Config{Links: []format.Link{{Path: "/etc/own", Target: "../srv/own"}}}
		for spelled := range want {
			config.Files = append(config.Files, file(spelled, spelled))
		}
		result := bake(t, base, config)
		got, layer := map[string]string{}, membersByName(t, result)
		for _, p := range result.Image.Paths {
			if p.Kind != format.KindFile {
				continue
			}
			got[p.Source] = p.Path
			inLayer := p.Path
			if strings.HasPrefix(p.Path, "/var/") {
				inLayer = format.ContentDir + "/" + p.SHA256
			}
			if layer[inLayer[1:]].contents != p.Source {
				t.Errorf("%s is not at %s", p.Source, inLayer)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		for _, dir := range []string{"lib/", "usr/local/", "opt/", "root/", "etc/app/", "etc/own/", "var/"} {
			if _, ok := layer[dir]; ok {
				t.Errorf("the layer holds the directory %s", dir)
			}
		}
	})
}

func TestTheLayerIsWhatTheImporterNeeds(t *testing.T) {
	config := everything("one")
	long := "/etc/" + strings.Repeat("é", 120) + "/" + strings.Repeat("n", 200)
	config.Files = append(config.Files, file("/etc/private/x", ""),
		format.File{Path: long, Mode: 0o640, Owner: format.Owner{User: "4000000000", Group: "wheel"}, Contents: []byte("long")})
	config.Links = append(config.Links, format.Link{Path: "/etc/far", Target: long}, format.Link{Path: "/etc/hard", Target: long, Hard: true})
	eachFormat(t, baseimage.Options{Extra: []baseimage.Entry{{Path: "/etc/private", Directory: true, Mode: 0o700}}}, func(t *testing.T, base *baseimage.Image) {
		result := bake(t, base, config)
		listed := map[string]bool{".": true}
		for _, m := range members(t, result) {
			name := path.Clean(m.Name)
			if !listed[path.Dir(name)] || listed[name] || m.Format != tar.FormatGNU || len(m.PAXRecords) > 0 || m.ModTime.Unix() != 0 {
				t.Errorf("bad or misplaced header: %+v", m.Header)
			}
			listed[name] = true
		}
		layer := membersByName(t, result)
		for name, want := range map[string][3]int{
			long[1:]: {0o640, 4000000000, 10}, "etc/hard": {0o640, 4000000000, 10}, "etc/secret": {0o600, 994, 992}, "etc/private/": {0o700, 0, 0},
		} {
			if m := layer[name]; m.Header == nil || [3]int{int(m.Mode), m.Uid, m.Gid} != want {
				t.Errorf("%s: got %+v, want mode and owner %v", name, m.Header, want)
			}
		}
		if layer["etc/far"].Linkname != long || layer["etc/hard"].contents != "long" {
			t.Error("a link is wrong")
		}
		if _, ok := layer[wants[1:]+".wh.sshd.service"]; !ok {
			t.Error("the base's link to a disabled unit has no whiteout")
		}
	})
}

func TestSecretsAreReadableOnlyByRoot(t *testing.T) {
	secret := format.File{Path: "/var/lib/token", Mode: 0o600, Contents: []byte("hunter2")}
	result := bake(t, plainBase(), format.Config{Files: []format.File{secret}, Users: []format.User{{Name: "core", PasswordHash: "hunter2"}}})
	holders := 0
	for _, m := range members(t, result) {
		if strings.Contains(m.contents, "hunter2") || strings.Contains(m.contents, format.Sum(secret.Contents)) || m.Name == format.ContentDir[1:]+"/" {
			if holders++; m.Mode&0o077 != 0 {
				t.Errorf("%s has mode %o", m.Name, m.Mode)
			}
		}
	}
	if holders != 6 || bytes.Contains(slices.Concat(result.Manifest, result.ImageConfig), []byte("hunter2")) {
		t.Errorf("%d members tell of the secret, or the manifest or image config does", holders)
	}
}

func TestEachFileIsStoredOnce(t *testing.T) {
	text := func(mark string) string { return "#" + strings.Repeat(mark, 1<<16) }
	private := format.File{Path: "/etc/private", Mode: 0o640, Owner: format.Owner{User: "7", Group: "8"}, Contents: []byte(text("e"))}
	config := files(private, file("/usr/bin/before", text("b")), file("/usr/share/later", text("l")), file("/var/large", text("v")), file("/var/twin", text("v")))
	config.Units = []format.Unit{
		{Name: "a.service", Contents: text("u"), Dropins: []format.Dropin{{Name: "a.conf", Contents: text("d")}, {Name: "empty.conf"}}},
		{Name: "masked.service", Contents: text("m"), Mask: new(true)},
	}
	config.Links = []format.Link{{Path: "/etc/a", Target: "/usr/share/later", Hard: true}, {Path: "/etc/b", Target: "/etc/private", Hard: true}}
	hash, dir := config.Hash(), t.TempDir()
	result := bake(t, plainBase(), config)
	if got := len(result.Layer) - len(bake(t, plainBase(), format.Config{}).Layer); got > 7<<16+1<<15 {
		t.Errorf("seven texts of 64 KiB add %d bytes to the layer", got)
	}
	layer := membersByName(t, result)
	for name, m := range layer {
		if target := layer[m.Linkname]; m.Typeflag == tar.TypeLink &&
			(target.Typeflag != tar.TypeReg || !strings.HasPrefix(m.Linkname, "usr/") || target.Mode != m.Mode || target.Uid != m.Uid || target.Gid != m.Gid) {
			t.Errorf("%s is a link to %+v", name, target.Header)
		}
	}
	if layer["usr/share/later"].Typeflag != tar.TypeReg || layer["etc/private"].Mode != 0o640 || layer["etc/private"].Gid != 8 {
		t.Error("a file would get another label, mode or owner")
	}
	unpack(t, dir, plainBase(), result)
	_, fromLayer, err := format.ReadLayer(bytes.NewReader(result.Layer))
	check(t, err)
	fromTree, err := format.ReadConfig(dir)
	check(t, err)
	if fromLayer.Hash() != hash || fromTree.Hash() != hash || config.Hash() != hash {
		t.Error("the config does not read back, or was changed")
	}
	damaged := bytes.Replace(gunzip(t, result.Layer), []byte("vvvv"), []byte("vvvw"), 1)
	if _, _, err := format.ReadLayer(bytes.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), "/var/large") {
		t.Errorf("a damaged layer: %v", err)
	}
}

func TestHardLinksCannotMultiplyALargeFile(t *testing.T) {
	config := files(format.File{Path: "/etc/large", Contents: make([]byte, 11<<20)})
	for _, name := range []string{"/etc/a", "/etc/b", "/etc/c"} {
		config.Links = append(config.Links, format.Link{Path: name, Target: "/etc/large", Hard: true})
	}
	_, err := layering.Bake(input(t, plainBase(), config))
	if problems, _ := errors.AsType[layering.EntryErrors](err); len(problems) != 1 || problems[0].Name != "/etc/c" || !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestTheHashIsThatOfTheJSON(t *testing.T) {
	for _, config := range []format.Config{{}, {FIPS: true}, files(file("/a", "")), files(file("/a", "x"), file("/b", ""), file("/c", "xyz1")), everything("<&>\u2028")} {
		if config.Hash() != format.Sum(config.JSON()) {
			t.Errorf("%s has another hash", config.JSON())
		}
	}
}

func TestKargsAreAlwaysShipped(t *testing.T) {
	odd := []string{"a=1", `b="x y"`, "a=1", `c=\"'é<` + "\x7f\t"}
	for _, test := range []struct {
		config format.Config
		want   []string
	}{
		{format.Config{}, []string{}},
		{format.Config{KernelArguments: odd}, odd},
		{format.Config{KernelArguments: []string{"a"}, FIPS: true}, []string{"a", "fips=1"}},
		{format.Config{KernelArguments: []string{"fips=1", "a"}, FIPS: true}, []string{"fips=1", "a"}},
	} {
		result := bake(t, plainBase(), test.config)
		var got map[string][]string
		check(t, toml.Unmarshal([]byte(membersByName(t, result)[format.KargsPath[1:]].contents), &got))
		if diff := cmp.Diff(map[string][]string{"kargs": test.want}, got); diff != "" || !slices.Equal(result.Image.KernelArguments, test.want) {
			t.Errorf("%q\n%s", result.Image.KernelArguments, diff)
		}
	}
}

func TestTheImageDescribesItself(t *testing.T) {
	config, base, dir := everything("one"), plainBase(), t.TempDir()
	result := bake(t, base, config)
	unpack(t, dir, base, result)
	treeImage, err := format.ReadImage(dir)
	check(t, err)
	treeConfig, err := format.ReadConfig(dir)
	check(t, err)
	layerImage, layerConfig, err := format.ReadLayer(bytes.NewReader(result.Layer))
	check(t, err)
	want, _ := json.Marshal([]any{result.Image, config, result.Image, config})
	got, _ := json.Marshal([]any{treeImage, treeConfig, layerImage, layerConfig})
	if diff := cmp.Diff(string(want), string(got)); diff != "" || treeImage.Pool != "worker" || treeImage.Base != base.Digest().String() {
		t.Errorf("%+v\n%s", treeImage, diff)
	}
}
