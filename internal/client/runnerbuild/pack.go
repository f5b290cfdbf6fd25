package runnerbuild

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// packedDir is the folder of this package that a release embeds.
const packedDir = "packed"

// packedHash holds the hash of the source that was packed, since a release has no source to work it out from.
const packedHash = packedDir + "/hash"

// packedName holds the hash, so that a runner is found only under the hash that it was packed with.
// Nothing in a release shows that this is the hash of the client's own source, so a release must pack first.
func packedName(arch string) string { return packedDir + "/" + fileName(arch) + ".zst" }

// Pack compiles and compresses every runner, for a build with the tag "release". packageDir is this package's folder.
func Pack(ctx context.Context, packageDir string) error {
	dir := filepath.Join(packageDir, packedDir)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	for _, arch := range architectures {
		binary, err := compile(ctx, arch, nil)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(packageDir, packedName(arch)), encoder.EncodeAll(binary, nil), 0o666); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(packageDir, packedHash), []byte(hash()), 0o666)
}

// unpack returns fs.ErrNotExist unless packed has the runner with this build's hash.
func unpack(packed fs.FS, arch string) ([]byte, error) {
	compressed, err := fs.ReadFile(packed, packedName(arch))
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(compressed, nil)
}
