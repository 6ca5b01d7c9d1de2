"""The tasks of dm_control as simulators. Import these only after `render.gl.choose_backend`."""
