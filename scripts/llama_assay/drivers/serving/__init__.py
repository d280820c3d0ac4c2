"""What the server driver stands on: the client, a server's life, and its replies."""
