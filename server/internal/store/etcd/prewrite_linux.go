package etcd

import (
	"os"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"golang.org/x/sys/unix"
)

const (
	prewriteBytes = 256 << 10
	// Large batches sync seldom for their size, and are not worth writing the log twice.
	prewriteBatchesUpTo = 64 << 10
)

// prewriter has the blocks of the write-ahead log written just before etcd needs them. etcd only
// reserves them, and the sync of a block's first write must then update the file's metadata too,
// which doubles its time. Failures are ignored, since they cost only that time.
type prewriter struct {
	// dir is the member's folder.
	dir string
	// tail is the log's last segment, or nil. Its blocks are written up to ready.
	tail  *os.File
	ready int64
}

// keepAhead comes before each batch.
func (p *prewriter) keepAhead(batchBytes int) {
	if batchBytes > prewriteBatchesUpTo || (p.tail == nil || p.ready >= wal.SegmentSizeBytes) && !p.openNextSegment() {
		return
	}
	before := p.ready
	for p.ready < wal.SegmentSizeBytes && p.logHasReached(p.ready-prewriteBytes) {
		p.ready += prewriteBytes
	}
	if p.ready > before && overwritesInPlace(p.tail) {
		p.dirty(p.ready - prewriteBytes)
	}
}

func (p *prewriter) openNextSegment() bool {
	paths, err := segments(p.dir)
	if err != nil || p.tail != nil && p.tail.Name() == paths[len(paths)-1] {
		return false
	}
	p.close()
	p.tail, err = os.OpenFile(paths[len(paths)-1], os.O_RDWR, 0)
	p.ready = prewriteBytes
	return err == nil
}

// logHasReached relies on the unused part of a segment being zeros.
func (p *prewriter) logHasReached(offset int64) bool {
	var found, zeros [256]byte
	_, err := p.tail.ReadAt(found[:], offset)
	return err == nil && found != zeros
}

// dirty has the next sync write the blocks as they are. It stores no byte, so it cannot
// overwrite what etcd appends meanwhile.
func (p *prewriter) dirty(offset int64) {
	length := int(min(prewriteBytes, wal.SegmentSizeBytes-offset))
	if mapped, err := unix.Mmap(int(p.tail.Fd()), offset, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
		_ = unix.Madvise(mapped, unix.MADV_POPULATE_WRITE)
		_ = unix.Munmap(mapped)
	}
}

// overwritesInPlace leaves out file systems that copy on write, which would gain nothing.
func overwritesInPlace(file *os.File) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &disk) == nil && (disk.Type == unix.EXT4_SUPER_MAGIC || disk.Type == unix.XFS_SUPER_MAGIC)
}

func (p *prewriter) close() {
	if p.tail != nil {
		_ = p.tail.Close() // nothing was written through it
	}
}
