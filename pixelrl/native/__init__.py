"""The default agent in C++, compiled on first use for the CPU that it runs on."""
