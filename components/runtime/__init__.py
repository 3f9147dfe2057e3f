"""Resources that all sessions share: the server configuration, models, threads and their limits."""
