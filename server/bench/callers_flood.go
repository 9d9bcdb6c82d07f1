package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
)

var overloadTrials = []trial{
	{"overload/unary", flood(10*server.DefaultMaxInFlight, smallChecks(unary))},
	{"overload/pipeline", flood(10*server.DefaultMaxInFlight, smallChecks(pipelined))},
	{"overload/large-grpc", flood(200, largeChecks)},
	{"overload/large-rest", flood(100, largeRESTChecks)},
	{"overload/gzip-bombs", flood(200, gzipBombs)},
	{"overload/stalled", flood(1000, stalledSenders)},
}

// briefCheck has a window of a second, so that its records do not add up.
func briefCheck(api, key string) *pb.CheckAndClaimRequest {
	check := checkOf(api, key)
	check.Window = &pb.Window{Amount: 1, Unit: pb.TimeUnit_TIME_UNIT_SECONDS}
	return check
}

// smallChecks uses many connections, since one would queue the excess in the client.
func smallChecks(via transport) func(*rig, addresses) (flooder, error) {
	return func(r *rig, service addresses) (flooder, error) {
		clients := make([]pb.CheckServiceClient, 16)
		for i := range clients {
			conn, err := r.dial(service.GRPC)
			if err != nil {
				return nil, err
			}
			clients[i] = via(r, conn)
		}
		return func(ctx context.Context, key string) error {
			_, err := clients[rand.N(len(clients))].CheckAndClaim(ctx, briefCheck(rejectAPI, key))
			return err
		}, nil
	}
}

// sharedBody appends one encoded body to every request, or the callers would need gigabytes.
type sharedBody struct {
	encoding.CodecV2
	encoded mem.SliceBuffer
}

func (c sharedBody) Marshal(request any) (mem.BufferSlice, error) {
	own, err := c.CodecV2.Marshal(request)
	return append(own, c.encoded), err
}

func largeChecks(r *rig, service addresses) (flooder, error) {
	conn, dialErr := r.dial(service.GRPC)
	body, err := proto.Marshal(&pb.CheckAndClaimRequest{Content: &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: make([]byte, server.DefaultMaxBodyBytes)}})
	withBody := grpc.ForceCodecV2(sharedBody{encoding.GetCodecV2(grpcproto.Name), body})
	return func(ctx context.Context, key string) error {
		_, err := unary(r, conn).CheckAndClaim(ctx, briefCheck(replayAPI, key), withBody)
		return err
	}, errors.Join(dialErr, err)
}

func gzipBombs(r *rig, service addresses) (flooder, error) {
	var bomb bytes.Buffer
	compressor := gzip.NewWriter(&bomb)
	_, writeErr := compressor.Write(make([]byte, 4*server.DefaultMaxBodyBytes))
	conn, err := r.dial(service.GRPC)
	return func(ctx context.Context, key string) error {
		check := briefCheck(replayAPI, key)
		check.Headers["Content-Encoding"], check.Content = "gzip", &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: bomb.Bytes()}
		_, err := unary(r, conn).CheckAndClaim(ctx, check)
		return err
	}, errors.Join(writeErr, compressor.Close(), err)
}

// largeRESTChecks spell the largest body in three times as many bytes.
func largeRESTChecks(_ *rig, service addresses) (flooder, error) {
	body := strings.Repeat(`\u00e9`, server.DefaultMaxBodyBytes/2) + `"}`
	return func(ctx context.Context, key string) error {
		start := string(openCheck(nil, key)) + `,"body":"`
		return postCheck(ctx, service, len(start)+len(body), io.MultiReader(strings.NewReader(start), strings.NewReader(body)))
	}, nil
}

func stalledSenders(_ *rig, service addresses) (flooder, error) {
	return func(ctx context.Context, key string) error {
		rest, never := io.Pipe()
		defer context.AfterFunc(ctx, func() { _ = never.Close() })()
		return postCheck(ctx, service, server.DefaultMaxBodyBytes, io.MultiReader(bytes.NewReader(openCheck(nil, key)), rest))
	}, nil
}

// withoutReuse keeps a call from meeting a spare connection that the service has timed out.
var withoutReuse = &http.Transport{DisableKeepAlives: true}

func postCheck(ctx context.Context, service addresses, length int, body io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+service.HTTP+"/v1/apis/"+replayAPI+":checkAndClaim", body)
	if err != nil {
		return err
	}
	request.ContentLength = int64(length)
	response, err := withoutReuse.RoundTrip(request)
	// A refusal in the middle of an upload closes the connection.
	if broken, ok := errors.AsType[*net.OpError](err); ok && broken.Op != "dial" {
		return errTurnedAway
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusServiceUnavailable:
		return errTurnedAway
	}
	return fmt.Errorf("got %s", response.Status)
}
