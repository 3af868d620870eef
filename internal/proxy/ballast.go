package proxy

// Ballast returns a block for a program to keep alive while it runs a proxy, which
// itself keeps so little that Go would collect garbage a hundred times a second.
// The block counts as heap, but is never touched and so takes no memory. Unlike a
// higher GOGC, its effect does not grow with the number of connections.
func Ballast() []byte { return make([]byte, 4<<20) }
