"""The task: what is trained, and on which inputs."""
