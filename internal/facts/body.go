package facts

import "github.com/throttle/throttle/internal/interrupt"

// A Body is embedded by an HTTP body that package throttlehttp gives to a wrapper. It stands for what a net.Conn has and a
// body lacks: an address, which tells what carries the bytes, and deadlines.
type Body struct {
	// OnTCP says that each call becomes a packet of its own.
	OnTCP bool
	// Reads and Writes are set by the wrapper. They end its waits.
	Reads, Writes *interrupt.Canceler
}

func (b *Body) body() *Body { return b }

// BodyOf returns the Body that stream embeds, or nil.
func BodyOf[S any](stream S) *Body {
	if b, ok := any(stream).(interface{ body() *Body }); ok {
		return b.body()
	}
	return nil
}
