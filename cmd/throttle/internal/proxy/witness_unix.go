//go:build unix

package proxy

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// witnessScript takes signal numbers as arguments. Each line of its input is the program's ID, and gets an empty line
// as the answer. Once it knows the ID, it prints each signal and sends it to the group of that ID, if there is one. A
// shell runs a trap before its next command, so an answer follows all earlier signals. A signal can make read fail,
// which must not be taken for the end of the input.
const witnessScript = `trap '' USR1
got() { caught=1; [ "$program" ] && echo $1 && kill -$1 -$program; }
for s; do trap "got $s" $s; done
while caught=; read line && program=$line && echo || [ "$caught" ]; do :; done`

// A witness is a process in our process group, so it gets the signals that are sent to the whole job, as those of the
// keyboard are. It tells which those were, since a signal itself does not say so. If the program has made a group of
// its own, as timeout does, the witness sends them on to that group, which without this command would be the job.
//
// It is a shell and not this command, so that killall throttle misses it. Without a shell, it sees no signal.
type witness struct {
	questions io.WriteCloser
	answers   *bufio.Scanner
	program   *os.Process
	seen      map[string]bool
}

func startWitness() *witness {
	cmd := exec.Command("/bin/sh", "-c", witnessScript, "signal-witness")
	for _, s := range append([]syscall.Signal{syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH}, passedSignals...) {
		cmd.Args = append(cmd.Args, strconv.Itoa(int(s)))
	}
	cmd.Env = []string{}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	w := &witness{seen: map[string]bool{}}
	if inErr == nil && outErr == nil && cmd.Start() == nil {
		w.questions, w.answers = in, bufio.NewScanner(out)
	}
	return w
}

// follow names the program. Until then the witness reports nothing, since the program may not have had a signal.
func (w *witness) follow(program *os.Process) {
	w.program = program
	w.ask()
}

// ask adds to seen the signals that the witness has had since the last call.
func (w *witness) ask() {
	if w.questions == nil {
		return
	}
	_, _ = fmt.Fprintln(w.questions, w.program.Pid)
	for w.answers.Scan() && w.answers.Text() != "" {
		w.seen[w.answers.Text()] = true
	}
}

// passOn gives the program a signal that we got, unless that was sent to the whole job. Many programs give up their
// clean-up at a second one.
func (w *witness) passOn(s os.Signal) {
	w.ask()
	number := strconv.Itoa(int(s.(syscall.Signal)))
	if !w.seen[number] {
		_ = w.program.Signal(s)
	}
	delete(w.seen, number)
}

// end lets the witness exit.
func (w *witness) end() {
	if w.questions != nil {
		_ = w.questions.Close()
	}
}
