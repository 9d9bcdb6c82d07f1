package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	anyPort      = "127.0.0.1:0"
	startTimeout = time.Minute
)

// rig is the processes, connections and folder of one run of one scenario.
type rig struct {
	*bench
	name     string
	dir      string
	cleanups []func()
	// processes are the servers' ids.
	processes []int
	// headers are added to each HTTP request.
	headers string
}

func (r *rig) atStop(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) stop() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// launch starts a process, which is interrupted when the rig stops.
func (r *rig) launch(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	r.processes = append(r.processes, cmd.Process.Pid)
	r.atStop(func() {
		_ = cmd.Process.Signal(syscall.SIGINT)
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
	})
	return nil
}

// launchDatabase starts a database, and waits until it answers.
func (r *rig) launchDatabase(cmd *exec.Cmd, ping func() error) error {
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	err := r.launch(cmd)
	if err != nil {
		return err
	}
	for began := time.Now(); time.Since(began) < startTimeout && r.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if err = ping(); err == nil {
			return nil
		}
	}
	r.stop()
	return fmt.Errorf("%s did not start: %w\n%s", cmd.Path, errors.Join(err, r.ctx.Err()), &log)
}

// cast starts this program again in a role. The result waits until that is serving.
func (r *rig) cast(role role) func() (addresses, error) {
	if role.Dir == "" {
		role.Dir = filepath.Join(r.dir, fmt.Sprint(role.Kind, len(r.cleanups)))
	}
	if r.profiles != "" {
		role.Profile = filepath.Join(r.profiles, fmt.Sprintf("%s.%s.prof", strings.ReplaceAll(r.name, "/", "."), role.Kind))
	}
	self, err := os.Executable()
	encoded, _ := json.Marshal(role) // plain fields always encode
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), roleVariable+"="+string(encoded))
	cmd.Stderr = os.Stderr
	printed, pipeErr := cmd.StdoutPipe()
	if err = errors.Join(err, pipeErr); err == nil {
		err = r.launch(cmd)
	}
	return func() (serving addresses, _ error) {
		if err == nil {
			err = json.NewDecoder(printed).Decode(&serving)
		}
		if err != nil {
			return serving, fmt.Errorf("start the %s: %w", role.Kind, err)
		}
		return serving, nil
	}
}

func (r *rig) serve(role role) (addresses, error) {
	return r.cast(role)()
}

// ask reads one of the numbers that a role reports about itself.
func (a addresses) ask(name string) (number int64, err error) {
	response, err := http.Get("http://" + a.Control + "/" + name)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return number, json.NewDecoder(response.Body).Decode(&number)
}

func (a addresses) runs() (int64, error) { return a.ask("runs") }
