package streams

// Shared returns how many keys have several subscribers.
func (x *Index[T]) Shared() int { return len(x.many) }
