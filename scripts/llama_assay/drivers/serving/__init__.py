"""The parts of the server driver: the client, starting and stopping a server, and its replies."""
