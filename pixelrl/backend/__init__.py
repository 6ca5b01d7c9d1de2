"""What computes: devices, precision, the C++ operations, and replaying an update without Python."""
