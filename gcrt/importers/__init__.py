"""Readers of users' files: models become graphs; images and arrays become inputs."""
