package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// Backup downloads a backup. The call timeout bounds the wait for each piece, not for the whole.
func (c *Connection) Backup(ctx context.Context, to io.Writer) error {
	return c.use(func(conn *grpc.ClientConn) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		stalled := time.AfterFunc(c.timeout, func() {
			cancel(&failure{exitUnavailable, fmt.Sprintf("%s sent nothing for %s", c.server, c.timeout)})
		})
		defer stalled.Stop()
		stream, err := pb.NewBackupServiceClient(conn).Backup(ctx, &pb.BackupRequest{})
		for err == nil {
			var piece *pb.BackupResponse
			if piece, err = stream.Recv(); err == nil {
				_, err = to.Write(piece.Data)
				stalled.Reset(c.timeout)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return cmp.Or(context.Cause(ctx), err)
	})
}
