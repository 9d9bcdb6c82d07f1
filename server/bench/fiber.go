package main

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	redisstorage "github.com/gofiber/storage/redis/v3"
	"github.com/redis/go-redis/v9"
)

// How often Redis syncs its log.
const (
	syncAlways = "always"
	syncNever  = "no"
)

func (r *rig) startRedis(sync string) (address string, err error) {
	free, err := freeAddress()
	if err != nil {
		return "", err
	}
	// Snapshots and log rewrites would only slow it down.
	cmd := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(free.Port), "--dir", r.dir,
		"--appendonly", "yes", "--appendfsync", sync, "--save", "", "--auto-aof-rewrite-percentage", "0")
	return free.String(), r.launchDatabase(cmd, func() error {
		conn, err := net.Dial("tcp", free.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// redisLock makes Fiber's middleware safe across instances. Its own lock holds in one process.
type redisLock struct{ client *redis.Client }

func (l redisLock) Lock(key string) error {
	for {
		taken, err := l.client.SetNX(context.Background(), "lock:"+key, 1, 30*time.Second).Result()
		if taken || err != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (l redisLock) Unlock(key string) error {
	return l.client.Del(context.Background(), "lock:"+key).Err()
}

func serveFiber(s *stage) (err error) {
	// A connection for each caller lets Redis sync the most writes at once.
	client := redis.NewClient(&redis.Options{Addr: s.Backend[0], PoolSize: 2 * manyCallers})
	cfg := idempotency.Config{Storage: redisstorage.NewFromConnection(client), KeyHeader: keyHeader, Lifetime: time.Hour}
	if !s.LocalLock {
		cfg.Lock = redisLock{client}
	}
	app := fiber.New()
	app.Post("/"+replayAPI, idempotency.New(cfg), func(c fiber.Ctx) error {
		c.Set("Content-Type", "application/json")
		return c.Status(fiber.StatusCreated).Send(s.shop.receipt(c.Body()))
	})
	s.serving.HTTP, err = listen(func(listener net.Listener) error {
		return app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true})
	})
	return err
}
