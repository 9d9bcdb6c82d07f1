package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	createClaims = `DROP TABLE IF EXISTS claims;
		CREATE TABLE claims (client text COLLATE "C", key uuid, expires timestamptz NOT NULL, PRIMARY KEY (client, key))`
	insertClaim = `INSERT INTO claims VALUES ($1, $2, now() + interval '1 hour') ON CONFLICT DO NOTHING`
)

// postgresCommand runs one of Postgres's programs on a folder. They refuse to run as root.
func postgresCommand(program, dir string, args ...string) (*exec.Cmd, error) {
	// Debian keeps them off the PATH.
	if installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); installed != nil {
		program = installed[len(installed)-1]
	}
	cmd := exec.Command(program, append([]string{"-D", dir}, args...)...)
	cmd.Dir = dir
	if err := os.MkdirAll(dir, 0o700); err != nil || os.Geteuid() != 0 {
		return cmd, err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	return cmd, errors.Join(uidErr, gidErr, os.Chown(dir, uid, gid))
}

// postgresFolder is made once for the whole run.
func (b *bench) postgresFolder() (string, error) {
	dir := filepath.Join(b.dir, "postgres")
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	initdb, err := postgresCommand("initdb", dir, "--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync")
	if err != nil {
		return "", err
	}
	if printed, err := initdb.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w\n%s", err, printed)
	}
	syscall.Sync()
	return dir, nil
}

func postgresClaims(r *rig) (*workload, error) {
	dir, err := r.postgresFolder()
	if err != nil {
		return nil, err
	}
	free, err := freeAddress()
	if err != nil {
		return nil, err
	}
	cmd, err := postgresCommand("postgres", dir, "-h", "127.0.0.1", "-p", strconv.Itoa(free.Port), "-k", "",
		"-c", "shared_buffers=512MB", "-c", "max_wal_size=4GB", "-c", "fsync=on", "-c", "synchronous_commit=on")
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.New(r.ctx, fmt.Sprintf("postgres://bench@%s/postgres?sslmode=disable&pool_max_conns=%d", free, postgresConnections))
	if err != nil {
		return nil, err
	}
	err = r.launchDatabase(cmd, func() error {
		_, err := pool.Exec(r.ctx, createClaims)
		return err
	})
	r.atStop(pool.Close)
	return shared(func(serial int64, duplicate bool) error {
		// A context that can end would cost pgx a watcher for each statement.
		done, err := pool.Exec(endless, insertClaim, clientName, keyOf(serial))
		if err != nil {
			return err
		}
		return expect(duplicate, done.RowsAffected() == 0)
	}), err
}

const postgresConnections = 64
