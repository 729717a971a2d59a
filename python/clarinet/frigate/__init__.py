"""A detector for Frigate, over its ZeroMQ protocol: `python -m clarinet.frigate`."""
