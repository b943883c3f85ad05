"""The TFLite importer. `gcrt.litert` imports only `reader.py`, which needs no compiler."""
