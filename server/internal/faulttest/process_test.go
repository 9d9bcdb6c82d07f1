//go:build linux

package faulttest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// process is a child that can be killed and started again on the same data.
type process struct {
	t      *testing.T
	name   string
	binary string
	role   role
	// turn is held by the fault that is acting on the process.
	turn sync.Mutex

	latest atomic.Pointer[report]
	cmd    *exec.Cmd
	killed atomic.Bool
	reaped chan struct{}
}

func startProcess(t *testing.T, name, binary string, r role) *process {
	p := &process{t: t, name: name, binary: binary, role: r}
	p.start()
	t.Cleanup(p.kill)
	return p
}

// start does not wait for the child to listen.
func (p *process) start() {
	encoded, _ := json.Marshal(p.role) // strings always encode
	var stderr bytes.Buffer
	cmd := exec.Command(p.binary)
	cmd.Env = append(os.Environ(), roleVariable+"="+string(encoded), "GORACE=halt_on_error=1")
	cmd.Stderr = &stderr
	// If the test itself dies, this also ends a child that is paused.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		p.t.Errorf("start %s: %v", p.name, err)
		return
	}
	reaped := make(chan struct{})
	p.cmd, p.reaped = cmd, reaped
	p.killed.Store(false)
	go func() {
		defer close(reaped)
		for reports := json.NewDecoder(stdout); ; {
			var next report
			if reports.Decode(&next) != nil {
				break
			}
			p.latest.Store(&next)
		}
		p.latest.Store(nil)
		err := cmd.Wait()
		if !p.killed.Load() {
			p.t.Errorf("%s ended by itself: %v", p.name, err)
		}
		if p.t.Failed() {
			p.t.Logf("the log of %s ends:\n%s", p.name, stderr.Bytes()[max(stderr.Len()-8<<10, 0):])
		}
	}()
}

// kill returns once the child is reaped.
func (p *process) kill() {
	if p.cmd != nil {
		p.killed.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.reaped
	}
}

// signal fails only for a child that has ended, which start reports.
func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// report is empty while the child is down.
func (p *process) report() report {
	if latest := p.latest.Load(); latest != nil && !p.killed.Load() {
		return *latest
	}
	return report{}
}

func (p *process) clientAddr() string { return p.report().ClientAddr }
