package server

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/interceptor/refusal"
)

type pipeSender struct{ *io.PipeReader }

func (s pipeSender) interrupt(*refusal.Error) { _ = s.Close() }

func TestATrickleHoldsLittleAndIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, began := newIntake(DefaultMaxInFlightBytes, DefaultMaxBodyBytes), time.Now()
		from, to := io.Pipe()
		go func() {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = to.Write(make([]byte, 3<<10))
			}
		}()
		share := in.receiptFor("CheckAndClaim")
		share.begin(pipeSender{from})
		_, err := share.read(from, DefaultMaxBodyBytes)
		if err = share.arrived(err); !errors.Is(err, errTooSlow) || time.Since(began) != arrivalTimeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if share.held != 128<<10 {
			t.Errorf("90 KiB held %d bytes, want 128 KiB", share.held)
		}
		time.Sleep(time.Minute)
	})
}

func TestOnlyTheOldestWatchedArrivalMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, crowd := newIntake(DefaultMaxInFlightBytes, DefaultMaxBodyBytes), make([]receipt, unwatchedArrivals+maxArrivals+1)
		from, _ := io.Pipe()
		for i := range crowd {
			crowd[i] = in.receiptFor("CheckAndClaim")
			crowd[i].begin(pipeSender{from})
		}
		for i := range crowd {
			if err := crowd[i].arrived(nil); errors.Is(err, errCrowdedOut) != (i == unwatchedArrivals) {
				t.Errorf("arrival %d got %v", i, err)
			}
		}
	})
}
