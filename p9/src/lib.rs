//! 9P2000: the codec, a threaded server, a client, and the declared tree that servers show.
