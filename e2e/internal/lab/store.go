package lab

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// The changes of a batch share a revision, so a watcher that reconnects in the middle of one loses the rest.
	// Only a benchmark's cluster, which nothing watches, has more changes than are written singly.
	singleChanges   = 2000
	maxBatchChanges = 1024
	maxBatchBytes   = 1 << 20 // etcd refuses a request of over 1.5 MiB.
)

// store writes to etcd in batches, a few at a time.
//
// The API server's cache reaches a revision with the first of its changes, not
// the last. So each folder's last change is held back and written on its own:
// a cache that has reached that revision has everything.
type store struct {
	ctx     context.Context
	etcd    *clientv3.Client
	commits errgroup.Group
	batch   []clientv3.Op
	bytes   int
	changes int
	last    map[string]clientv3.Op
}

func newStore(ctx context.Context, etcd *clientv3.Client) *store {
	s := &store{ctx: ctx, etcd: etcd, last: map[string]clientv3.Op{}}
	s.commits.SetLimit(2)
	return s
}

// add queues a change to a key in folder. No key may be changed twice.
func (s *store) add(folder string, change clientv3.Op) {
	previous, ok := s.last[folder]
	s.last[folder] = change
	if !ok {
		return
	}
	size := len(previous.KeyBytes()) + len(previous.ValueBytes())
	if s.changes++; s.changes <= singleChanges && len(s.batch) > 0 || len(s.batch) == maxBatchChanges || s.bytes+size > maxBatchBytes {
		s.flush()
	}
	s.batch, s.bytes = append(s.batch, previous), s.bytes+size
}

func (s *store) flush() {
	batch := s.batch
	s.batch, s.bytes = nil, 0
	s.commits.Go(func() error {
		_, err := s.etcd.Txn(s.ctx).Then(batch...).Commit()
		return err
	})
}

// close writes what is left, and returns the revision of each folder's last change.
func (s *store) close() (map[string]int64, error) {
	s.flush()
	if err := s.commits.Wait(); err != nil {
		return nil, err
	}
	revisions := map[string]int64{}
	for folder, change := range s.last {
		done, err := s.etcd.Txn(s.ctx).Then(change).Commit()
		if err != nil {
			return nil, err
		}
		// Deleting what a controller has just deleted is no change, and no cache will hear of it.
		if deletion := done.Responses[0].GetResponseDeleteRange(); deletion == nil || deletion.Deleted > 0 {
			revisions[folder] = done.Header.Revision
		}
	}
	return revisions, nil
}
