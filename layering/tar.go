package layering

import (
	"archive/tar"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/layering/internal/fstree"
)

// member is an entry of the layer.
type member struct {
	tar.Header
	contents []byte
}

// layer returns the layer's blob, and the digest of the tar in it.
func (l *layout) layer() (blob []byte, diffID digest.Digest, err error) {
	members := l.members()
	l.storeOnce(members)
	size := 0
	for _, m := range members {
		size += 1024 + len(m.contents)
	}
	zipped, digester := newStoredGzip(size), digest.Canonical.Digester()
	archive := tar.NewWriter(io.MultiWriter(zipped, digester.Hash()))
	for _, name := range inOrder(members) {
		if err := archive.WriteHeader(&members[name].Header); err != nil {
			return nil, "", err
		}
		if _, err := archive.Write(members[name].contents); err != nil {
			return nil, "", err
		}
	}
	err = archive.Close()
	return zipped.finish(), digester.Digest(), err
}

// members lists the layer's entries, with every parent. It leaves out /var, which an image update never changes, and
// turns removals into whiteouts.
func (l *layout) members() map[string]*member {
	members := map[string]*member{}
	for name, e := range l.entries {
		switch {
		case fstree.Within(name, "/var"):
		case !removes(e.Kind):
			members[name] = memberOf(e)
		case l.base.Get(name) != nil:
			whiteout := path.Join(path.Dir(name), ".wh."+path.Base(name))
			members[whiteout] = memberOf(&entry{Path: format.Path{Path: whiteout, Kind: format.KindFile, Mode: 0o644}})
		}
	}
	for _, name := range slices.Collect(maps.Keys(members)) {
		for dir := path.Dir(name); dir != "/" && members[dir] == nil; dir = path.Dir(dir) {
			// A container runtime takes a parent's mode and owner from the top layer, so repeat the base's.
			node := l.tree.Get(dir)
			members[dir] = memberOf(&entry{Path: format.Path{Path: dir, Kind: format.KindDirectory, Mode: node.Mode}, uid: node.UID, gid: node.GID})
		}
	}
	return members
}

// memberOf uses the GNU format. It has no PAX path records, which some importers fail to move from /etc to /usr/etc.
func memberOf(e *entry) *member {
	header := tar.Header{
		Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: e.Path.Path[1:], Size: int64(len(e.contents)),
		Mode: int64(e.Mode), Uid: int(e.uid), Gid: int(e.gid), ModTime: time.Unix(0, 0),
	}
	switch e.Kind {
	case format.KindDirectory:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case format.KindSymlink:
		header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, e.Target, 0o777
	}
	return &member{header, e.contents}
}

// storeOnce makes each file in ContentDir and the first file of the config with its contents two names of one file.
// It has the mode and owner that the config gives, and ContentDir's own mode keeps others out.
//
// An importer labels both by the name that has the bytes, so that is the config's. A file in /etc is the exception:
// ostree labels /etc anew in each deployment, and importers before July 2024 find no link's target there.
// So further files in /etc can be names of the same file, if they have its mode and owner.
func (l *layout) storeOnce(members map[string]*member) {
	holders, managed := map[string]*member{}, l.managed()
	for _, mutable := range []bool{false, true} {
		for _, p := range managed {
			file := members[p.Path]
			if file == nil || file.Size == 0 || p.Mutable() != mutable {
				continue
			}
			if holders[p.SHA256] == nil {
				holders[p.SHA256] = l.holderOf(members, file, p.SHA256, mutable)
			}
			if holder := holders[p.SHA256]; mutable && holder.Mode == file.Mode && holder.Uid == file.Uid && holder.Gid == file.Gid {
				file.linkTo(holder)
			}
		}
	}
}

// holderOf chooses which has the bytes: the config's first file with them, or its twin in ContentDir.
func (l *layout) holderOf(members map[string]*member, file *member, sum string, mutable bool) *member {
	name, _ := l.tree.ResolveParent(format.ContentDir + "/" + sum) // addDescription has resolved it
	content := members[name]
	content.Mode, content.Uid, content.Gid = file.Mode, file.Uid, file.Gid
	if mutable {
		return content
	}
	content.linkTo(file)
	return file
}

func (m *member) linkTo(target *member) {
	m.Typeflag, m.Linkname, m.Size, m.contents = tar.TypeLink, target.Name, 0, nil
}

// inOrder puts the config first, as it tells a reader which contents to keep, and hard links after their targets.
func inOrder(members map[string]*member) []string {
	rank := func(name string) int {
		switch {
		case fstree.Within(format.ConfigPath, name):
			return 0
		case members[name].Typeflag != tar.TypeLink:
			return 1
		}
		return 2
	}
	var ranks [3][]string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		ranks[rank(name)] = append(ranks[rank(name)], name)
	}
	return slices.Concat(ranks[:]...)
}
