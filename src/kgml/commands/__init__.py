"""Each command parses its flags, calls the verb of its name, and prints. Imports wait until it runs."""
