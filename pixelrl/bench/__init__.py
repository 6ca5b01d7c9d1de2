"""Speed, measured side by side with a plain baseline and a peer."""
