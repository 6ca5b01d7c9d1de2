"""Drawing MuJoCo scenes: the OpenGL backend, the cameras, and the visual shifts."""
