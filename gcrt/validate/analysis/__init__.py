"""What a module's code tells without being run: where values flow, and what they are used for."""
