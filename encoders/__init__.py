"""Image encoders and their momentum copy. Import this folder as `pixelrl.encoders`."""
