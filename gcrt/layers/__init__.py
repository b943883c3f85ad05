"""The one vocabulary: each layer, written once as a function over the `Builder`, for every front end."""
