"""Loading a server: its traffic, the client, and what the replies add up to."""
