"""The coordinator's machine: its folder, certificates and roster, and the processes that serve the sites."""
