"""Images outside any network: resizing frames, reading clips and laying out sheets."""
