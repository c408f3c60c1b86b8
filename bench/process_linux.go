package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
)

// quiesce keeps earlier work out of the next measurement. It flushes pending writes, and
// resets this process's peak memory, which a child process would inherit as its own.
func quiesce() {
	syscall.Sync()
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // at worst the peak is overstated
}

func peakKiB(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss }

// cpuTime returns the CPU time that a running process has used so far.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	return (user + system) * 10 * time.Millisecond, err
}

// memoryOf returns the memory use of a running process.
func memoryOf(pid int) (m memory, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return m, err
	}
	_, fields, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscanf(fields, "%d kB\nVmRSS: %d", &m.peakKiB, &m.residentKiB)
	return m, err
}
