"""The Python side of each C++ twin: when it applies, room for its results, and its place in autograd."""
