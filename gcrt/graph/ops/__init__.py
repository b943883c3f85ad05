"""For operators of your own, which a `Graph` takes beside gcrt's."""
