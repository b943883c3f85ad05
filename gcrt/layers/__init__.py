"""Each layer, written once as a function over the `Builder`, for the importers, streams and functions alike."""
