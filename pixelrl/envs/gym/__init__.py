"""Any Gymnasium environment as a simulator."""
