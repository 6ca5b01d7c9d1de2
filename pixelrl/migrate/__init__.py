"""The only code that knows an older format. What is stored is brought up to date here, as it is opened."""
