"""From files and options to verdicts: finding shaders, their settings and variants, and a profile's limits."""
